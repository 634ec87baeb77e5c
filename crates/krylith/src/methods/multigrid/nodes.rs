//! The smoothers and the coarse solver that given factories build for the levels.

use crate::base::error::{Error, Result};
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::Node;
use crate::data::vector::Vector;
use crate::methods::hints::{Factory, Hints};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Smoother,
    CoarseSolver,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Role::Smoother => "smoother",
            Role::CoarseSolver => "coarse solver",
        }
    }

    /// Says where an error arose. Messages count levels from 1.
    fn locate(self, level: usize, error: Error) -> Error {
        // A coarse level's row is none of the caller's.
        let error = if level == 0 { error } else { Error::new(error.kind(), error.to_string()) };
        error.within(format_args!("the {} of multigrid level {}", self.name(), level + 1))
    }
}

/// An operator that stands for the inverse of a level's matrix.
pub(super) struct LevelNode<T: Scalar> {
    operator: Node<T>,
    matrix: Matrix<T>,
    role: Role,
    level: usize,
}

impl<T: Scalar> LevelNode<T> {
    pub fn apply(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.operator.apply_op(op, b, x).map_err(|error| self.role.locate(self.level, error))
    }
}

enum State<T: Scalar> {
    Missing,
    /// The plain and the adjoint cycle share it.
    Current(Arc<LevelNode<T>>),
    /// For earlier values.
    Outdated(LevelNode<T>),
}

struct Slot<T: Scalar> {
    hints: Hints<T>,
    state: State<T>,
}

/// Each level has at most one node.
pub(super) struct Nodes<T: Scalar> {
    smoother: Option<Factory<T>>,
    coarse_solver: Option<Factory<T>>,
    levels: Vec<Slot<T>>,
}

impl<T: Scalar> Nodes<T> {
    /// Without `finest_hints`, that level gets its near-null vectors as the others do.
    pub fn new(
        smoother: Option<Factory<T>>,
        coarse_solver: Option<Factory<T>>,
        finest_hints: Option<&Hints<T>>,
    ) -> Self {
        let mut nodes = Nodes { smoother, coarse_solver, levels: Vec::new() };
        if let Some(hints) = finest_hints.filter(|_| nodes.is_any_given()) {
            nodes.levels.push(Slot { hints: hints.clone(), state: State::Missing });
        }
        nodes
    }

    fn factory(&self, role: Role) -> Option<&Factory<T>> {
        match role {
            Role::Smoother => self.smoother.as_ref(),
            Role::CoarseSolver => self.coarse_solver.as_ref(),
        }
    }

    pub fn is_given(&self, role: Role) -> bool {
        self.factory(role).is_some()
    }

    pub fn is_any_given(&self) -> bool {
        self.is_given(Role::Smoother) || self.is_given(Role::CoarseSolver)
    }

    pub fn lacks_hints(&self, level: usize) -> bool {
        self.is_any_given() && level == self.levels.len()
    }

    /// Gives the next level its hints.
    pub fn push_near_null(&mut self, vectors: Vec<Vector<T>>) {
        let hints = Hints { near_null: vectors.into(), ..Hints::default() };
        self.levels.push(Slot { hints, state: State::Missing });
    }

    /// The level's node for `matrix`, which is built or refreshed if need be. `None` if the role has no factory.
    /// Collective.
    pub fn node(&mut self, role: Role, level: usize, matrix: &Matrix<T>) -> Result<Option<Arc<LevelNode<T>>>> {
        let Some(factory) = self.factory(role).cloned() else { return Ok(None) };
        let Slot { hints, state } = &mut self.levels[level];
        if let State::Current(node) = state {
            return Ok(Some(node.clone()));
        }
        let mut kept = None;
        if let State::Outdated(node) = std::mem::replace(state, State::Missing)
            && node.matrix.same_pattern(matrix)?
        {
            kept = Some(node.operator);
        }
        let operator = match kept {
            Some(mut operator) => operator.refresh(matrix).map(|()| operator),
            None => factory(matrix, hints),
        };
        let operator = operator.map_err(|error| role.locate(level, error))?;
        let node = Arc::new(LevelNode { operator, matrix: matrix.clone(), role, level });
        *state = State::Current(node.clone());
        Ok(Some(node))
    }

    /// The matrix has new values. A node that a cycle still holds will be built anew.
    pub fn outdate(&mut self) {
        for Slot { state, .. } in &mut self.levels {
            *state = match std::mem::replace(state, State::Missing) {
                State::Current(node) => Arc::into_inner(node).map_or(State::Missing, State::Outdated),
                other => other,
            };
        }
    }

    fn current(&self) -> impl Iterator<Item = &LevelNode<T>> {
        self.levels.iter().filter_map(|slot| match &slot.state {
            State::Current(node) => Some(&**node),
            _ => None,
        })
    }

    pub fn any_varies(&self) -> bool {
        self.current().any(|node| node.operator.varies())
    }

    /// A line for the smoothers and one for the coarse solver. Of notes that differ only in their figures,
    /// the finest level's stands for all.
    pub fn notes(&self) -> Vec<String> {
        let wording = |note: &str| note.replace(|letter: char| !letter.is_alphabetic(), "");
        let mut lines = Vec::new();
        for role in [Role::Smoother, Role::CoarseSolver] {
            let mut wordings = Vec::new();
            let mut parts = Vec::new();
            for node in self.current().filter(|node| node.role == role) {
                for note in node.operator.notes() {
                    if !wordings.contains(&wording(&note)) {
                        wordings.push(wording(&note));
                        parts.push(format!("on level {}, {note}", node.level + 1));
                    }
                }
            }
            if !parts.is_empty() {
                lines.push(format!("multigrid's {}: {}", role.name(), parts.join("; ")));
            }
        }
        lines
    }
}
