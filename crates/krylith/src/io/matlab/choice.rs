//! Which of a file's variables is meant.

use super::variable::{Class, Variable};
use crate::base::error::{Result, ensure, invalid};
use crate::io::naming::{any_listed, listed, only};

const MOST_DEPTH: usize = 16;
/// More than a message shows.
const MOST_NAMES: usize = 16;
const RIGHT_HAND_SIDES: [&str; 2] = ["b", "rhs"];

/// The variables of a file, or the fields of a struct in it.
pub(super) struct Scope {
    /// What comes before their names, such as `Problem.`.
    prefix: String,
    variables: Vec<Variable>,
    /// The full names of the variables around the struct.
    outside: Vec<String>,
    most_unpacked: u64,
}

/// Variables with their full names.
pub(super) struct Choice {
    pub main: Variable,
    pub right_hand_side: Option<Variable>,
    /// Another array that the user may have meant.
    pub other: Option<String>,
    pub warning: Option<String>,
    /// The names of the rest, unless the array was named.
    pub left_out: Option<String>,
}

impl Scope {
    pub fn new(variables: Vec<Variable>, most_unpacked: u64) -> Self {
        Scope { prefix: String::new(), variables, outside: Vec::new(), most_unpacked }
    }

    fn find(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().rfind(|variable| variable.name == name)
    }

    fn full_name(&self, variable: &Variable) -> String {
        format!("{}{}", self.prefix, variable.name)
    }

    fn in_full(&self, variable: &Variable) -> Variable {
        let mut named = variable.clone();
        named.name = self.full_name(variable);
        named
    }

    fn names(&self) -> String {
        listed(&self.variables.iter().take(MOST_NAMES).map(|variable| self.full_name(variable)).collect::<Vec<_>>())
    }

    /// The first few full names of the other variables, here and around.
    fn names_but(&self, taken: &[&Variable]) -> Vec<String> {
        let others = self.variables.iter().filter(|variable| taken.iter().all(|taken| taken.name != variable.name));
        others.map(|variable| self.full_name(variable)).chain(self.outside.iter().cloned()).take(MOST_NAMES).collect()
    }

    fn enter(&self, variable: &Variable) -> Result<Scope> {
        let name = self.full_name(variable);
        let variables = variable.fields(self.most_unpacked).map_err(|fault| fault.within(&name))?;
        let outside = self.names_but(&[variable]);
        Ok(Scope { prefix: name + ".", variables, outside, most_unpacked: self.most_unpacked })
    }

    /// The array of a name such as `Problem.b`, alone; or the matrix in the struct of that name.
    pub fn named(mut self, path: &str) -> Result<Choice> {
        let mut names = path.split('.');
        while let Some(name) = names.next() {
            let variable =
                self.find(name).ok_or_else(|| invalid!("there is no `{}{name}`, but {}", self.prefix, self.names()))?;
            match variable.class {
                Class::Struct => self = self.enter(variable)?,
                Class::Other(what) => return Err(invalid!("`{}` is {what}, not a matrix", self.full_name(variable))),
                _ => {
                    ensure!(names.next().is_none(), "`{}` is a matrix, which has no fields", self.full_name(variable));
                    return Ok(Choice {
                        main: self.in_full(variable),
                        right_hand_side: None,
                        other: None,
                        warning: None,
                        left_out: None,
                    });
                }
            }
        }
        self.likeliest()
    }

    /// The arrays of more than one number.
    fn arrays(&self) -> impl Iterator<Item = &Variable> {
        self.variables.iter().filter(|variable| variable.is_numeric() && variable.rows * variable.columns > 1)
    }

    /// The struct that holds the matrix, if one does.
    fn holder(&self) -> Option<&Variable> {
        let structs = || self.variables.iter().filter(|variable| variable.class == Class::Struct);
        let has_matrix = self.arrays().any(|array| array.name == "A");
        let problem = structs().find(|variable| variable.name == "Problem" && !has_matrix);
        problem.or_else(|| only(structs()).filter(|_| self.arrays().next().is_none() && self.find("A").is_none()))
    }

    fn matrix(&self) -> Option<&Variable> {
        let is_matrix =
            |array: &&Variable| array.rows.min(array.columns) > 1 && !RIGHT_HAND_SIDES.contains(&&*array.name);
        let matrices = || self.arrays().filter(is_matrix);
        let named = self.find("A").filter(|variable| variable.is_numeric());
        named
            .filter(|a| a.rows.min(a.columns) > 1 || matrices().next().is_none())
            .or_else(|| only(matrices().filter(|matrix| matrix.class == Class::Sparse)))
            .or_else(|| only(matrices()))
            .or_else(|| only(self.arrays()))
            .or_else(|| only(self.variables.iter().filter(|variable| variable.is_numeric())))
    }

    /// The matrix, with its right-hand side; or the only array.
    pub fn likeliest(mut self) -> Result<Choice> {
        for _ in 0..MOST_DEPTH {
            let Some(holder) = self.holder() else { break };
            self = self.enter(holder)?;
        }
        let Some(main) = self.matrix() else {
            let is_promising = |variable: &&Variable| !matches!(variable.class, Class::Other(_));
            return Err(match self.arrays().next().or_else(|| self.variables.iter().find(is_promising)) {
                Some(example) => {
                    let example = self.full_name(example);
                    invalid!("the file holds {}: name one after a colon, as in `FILE:{example}`", self.names())
                }
                None => match &self.variables[..] {
                    [one @ Variable { class: Class::Other(what), .. }] => {
                        invalid!("the file holds no matrix: `{}` is {what}", self.full_name(one))
                    }
                    _ => invalid!("the file holds no matrix, but {}", self.names()),
                },
            });
        };
        let is_other = |variable: &&Variable| variable.name != main.name;
        // A number called `b` beside a larger matrix is some parameter.
        let is_number = |b: &Variable| b.is_numeric() && b.rows * b.columns < main.rows.min(2);
        let is_load = |b: &&Variable| is_other(b) && !is_number(b) && b.class != Class::Other("empty");
        let right_hand_side = RIGHT_HAND_SIDES.iter().find_map(|name| self.find(name).filter(is_load));
        let other = right_hand_side.or_else(|| self.arrays().find(is_other));
        let is_rival = |variable: &Variable| match variable.class {
            class if main.name == "A" => {
                let is_load = RIGHT_HAND_SIDES.contains(&&*variable.name);
                class == Class::Sparse && main.class == Class::Dense && !is_load && self.prefix != "Problem."
            }
            Class::Sparse | Class::Dense => variable.rows * variable.columns > 1,
            Class::Struct => true,
            Class::Other(what) => !["empty", "text"].contains(&what),
        };
        let is_guess = self.variables.iter().filter(is_other).any(is_rival);
        let taken: Vec<_> = right_hand_side.into_iter().chain([main]).collect();
        Ok(Choice {
            main: self.in_full(main),
            right_hand_side: right_hand_side.map(|b| self.in_full(b)),
            other: other.map(|other| self.full_name(other)),
            left_out: any_listed(&self.names_but(&taken)),
            warning: is_guess
                .then(|| format!("of {}, the matrix is taken to be `{}`", self.names(), self.full_name(main))),
        })
    }
}
