//! What a launcher such as `mpirun` or `srun` tells a process.

use crate::base::error::{Error, ErrorKind, Result};

/// Names the MPI library to load, or is `none`.
pub(super) const LIBRARY_VARIABLE: &str = "KRYLITH_MPI_LIBRARY";

/// The libraries that speak one launcher's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    OpenMpi,
    Mpich,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Size {
    Exactly(usize),
    /// Some launchers tell a process only its own rank, or the ranks of its node.
    AtLeast(usize),
}

/// The start of a job of which this process is a rank.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    launcher: &'static str,
    size: Size,
    /// The libraries that can join the job, the likeliest first.
    pub(super) families: &'static [Family],
}

/// Gives the value of an environment variable.
pub(super) struct Environment<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Environment<'_> {
    pub const OWN: Environment<'static> = Environment(&|name| std::env::var(name).ok());

    fn has(&self, name: &str) -> bool {
        self.0(name).is_some()
    }

    fn number(&self, name: &str) -> Option<usize> {
        self.0(name)?.parse().ok()
    }

    /// The tasks that `srun` started. A shell from `srun --pty` inherits their number, but runs in one of them only.
    fn slurm_tasks(&self) -> Option<usize> {
        self.number("SLURM_STEP_NUM_TASKS").filter(|_| !self.has("SLURM_PTY_PORT"))
    }

    /// Slurm comes last, as the others may have started their daemons through it.
    fn launch(&self) -> Option<Launch> {
        use Family::{Mpich, OpenMpi};
        let launch = |launcher, size, families| Some(Launch { launcher, size, families });
        let beyond = |name| self.number(name).map(|rank| rank.saturating_add(1));
        let pmi_size = self.number("PMI_SIZE").map(Size::Exactly);
        if let Some(size) = self.number("OMPI_COMM_WORLD_SIZE") {
            return launch("Open MPI's launcher", Size::Exactly(size), &[OpenMpi][..]);
        }
        if self.has("MPI_LOCALNRANKS") || self.has("PMI_PORT") {
            // In port mode, a rank learns the size only from MPI.
            let least = self.number("MPI_LOCALNRANKS").max(beyond("PMI_ID")).unwrap_or(1);
            return launch("MPICH's launcher", pmi_size.unwrap_or(Size::AtLeast(least)), &[Mpich]);
        }
        if let Some(size) = pmi_size {
            return launch("a PMI launcher", size, &[Mpich, OpenMpi]);
        }
        let slurm_size = self.slurm_tasks().filter(|_| !self.has("PRTE_LAUNCHED")).map(Size::Exactly);
        if let Some(least) = beyond("PALS_RANKID").or_else(|| beyond("ALPS_APP_PE")) {
            let least = self.number("PALS_LOCAL_SIZE").unwrap_or(1).max(least);
            return launch("Cray's launcher", slurm_size.unwrap_or(Size::AtLeast(least)), &[Mpich, OpenMpi]);
        }
        if let Some(least) = beyond("PMIX_RANK") {
            return launch("a PMIx launcher", slurm_size.unwrap_or(Size::AtLeast(least)), &[OpenMpi, Mpich]);
        }
        // Slurm's PMI-1 library reads Slurm's own variables, and has none to tell it by.
        launch("srun", slurm_size?, &[Mpich, OpenMpi])
    }

    /// This process's place among all the job's ranks on its node, and their number.
    pub fn place_on_node(&self) -> Option<(usize, usize)> {
        let pairs = [
            ["OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"],
            ["MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
            ["PMI_LOCAL_RANK", "PMI_LOCAL_SIZE"],
            ["PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"],
        ];
        let told = pairs.iter().find_map(|[rank, size]| Some((self.number(rank)?, self.number(size)?)));
        told.or_else(|| self.place_by_slurm()).filter(|(rank, size)| rank < size)
    }

    fn place_by_slurm(&self) -> Option<(usize, usize)> {
        self.slurm_tasks()?;
        let tasks = tasks_on_node(&self.0("SLURM_STEP_TASKS_PER_NODE")?, self.number("SLURM_NODEID")?)?;
        Some((self.number("SLURM_LOCALID")?, tasks))
    }
}

/// From Slurm's list, in which `4(x2),3` stands for two nodes of four tasks and one of three.
fn tasks_on_node(list: &str, mut node: usize) -> Option<usize> {
    for run in list.split(',') {
        let (tasks, nodes) = run.trim_end_matches(')').split_once("(x").unwrap_or((run, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}

impl Launch {
    /// `None` if no launcher started this process.
    pub fn find() -> Option<Self> {
        Environment::OWN.launch()
    }

    /// Whether the job is known to be this process alone, which needs no MPI.
    pub(super) fn is_alone(&self) -> bool {
        matches!(self.size, Size::Exactly(..=1))
    }

    /// A library that does not speak the launcher's protocol makes each process a job of its own.
    pub(super) fn check_world(&self, size: usize, library: &str) -> Result<()> {
        let fits = match self.size {
            Size::Exactly(launched) => size == launched,
            Size::AtLeast(least) => size >= least,
        };
        if fits {
            return Ok(());
        }
        let message = format!(
            "{self}, but MPI's world has {size} in {library}: use that library's launcher (with srun, choose it by \
             --mpi), or set {LIBRARY_VARIABLE} to the launcher's library, or to `none` for copies that each run alone"
        );
        Err(Error::new(ErrorKind::Communication, message))
    }
}

impl std::fmt::Display for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.size {
            Size::Exactly(size) => write!(f, "{} started {size} ranks", self.launcher),
            Size::AtLeast(size) => write!(f, "{} started {size} or more ranks", self.launcher),
        }
    }
}

/// Whether the user wants each process to run alone, whatever started it.
pub(super) fn is_ignored() -> bool {
    std::env::var_os(LIBRARY_VARIABLE).is_some_and(|named| named == "none")
}

#[cfg(test)]
mod tests {
    use super::Family::{Mpich, OpenMpi};
    use super::Size::{AtLeast, Exactly};
    use super::*;

    fn within<R>(variables: &str, ask: impl Fn(&Environment) -> R) -> R {
        let value = |name: &str| variables.split(' ').find_map(|set| set.strip_prefix(name)?.strip_prefix('='));
        ask(&Environment(&|name| value(name).map(String::from)))
    }

    fn launch(variables: &str) -> Option<Launch> {
        within(variables, |environment| environment.launch())
    }

    #[test]
    fn each_launcher_is_recognised() {
        for (variables, size, family) in [
            ("OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=1 SLURM_STEP_NUM_TASKS=2", Exactly(4), OpenMpi),
            ("PMI_SIZE=4 MPI_LOCALNRANKS=2 SLURM_STEP_NUM_TASKS=2", Exactly(4), Mpich),
            ("PMI_PORT=node:7 PMI_ID=0 MPI_LOCALNRANKS=3 SLURM_STEP_NUM_TASKS=2", AtLeast(3), Mpich),
            ("PMI_PORT=node:7 PMI_ID=5", AtLeast(6), Mpich),
            ("PMI_SIZE=4 SLURM_STEP_NUM_TASKS=4", Exactly(4), Mpich),
            ("PMIX_RANK=0 SLURM_STEP_NUM_TASKS=4", Exactly(4), OpenMpi),
            ("PMIX_RANK=2 PRTE_LAUNCHED=1 SLURM_STEP_NUM_TASKS=2", AtLeast(3), OpenMpi),
            ("PMIX_RANK=1 PALS_RANKID=1 PALS_LOCAL_SIZE=4", AtLeast(4), Mpich),
            ("ALPS_APP_PE=2", AtLeast(3), Mpich),
            ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4", Exactly(4), Mpich),
        ] {
            let found = launch(variables).unwrap();
            assert_eq!((found.size, found.families[0]), (size, family), "{variables}");
        }
    }

    #[test]
    fn a_shell_or_a_batch_script_is_no_rank() {
        for variables in [
            "",
            "SLURM_PROCID=0 SLURM_NTASKS=4",
            "SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=7",
            "SLURM_STEP_NUM_TASKS=many",
        ] {
            assert_eq!(launch(variables), None, "{variables}");
        }
    }

    #[test]
    fn a_world_of_another_size_is_an_error() {
        let exact = launch("SLURM_STEP_NUM_TASKS=4").unwrap();
        let fault = exact.check_world(2, "libmpi.so.12").unwrap_err().to_string();
        assert!(fault.starts_with("srun started 4 ranks, but MPI's world has 2 in libmpi.so.12"), "{fault}");
        assert!(exact.check_world(4, "").is_ok() && exact.check_world(5, "").is_err());
        let bounded = launch("PMI_PORT=node:7 PMI_ID=1").unwrap();
        assert!(bounded.check_world(1, "").is_err() && bounded.check_world(9, "").is_ok());
    }

    #[test]
    fn each_launcher_tells_the_place_on_the_node() {
        let slurm = "SLURM_STEP_NUM_TASKS=16 SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4(x2),2,3(x2)";
        for (variables, place) in [
            (format!("{slurm} SLURM_NODEID=1"), Some((1, 4))),
            (format!("{slurm} SLURM_NODEID=2"), Some((1, 2))),
            (format!("{slurm} SLURM_NODEID=4"), Some((1, 3))),
            (format!("{slurm} SLURM_NODEID=5"), None),
            (format!("{slurm} SLURM_NODEID=0 SLURM_PTY_PORT=7"), None),
            (format!("{slurm} SLURM_NODEID=0 MPI_LOCALRANKID=5 MPI_LOCALNRANKS=8"), Some((5, 8))),
            ("PMI_LOCAL_RANK=2 PMI_LOCAL_SIZE=4".into(), Some((2, 4))),
            ("PALS_LOCAL_RANKID=3 PALS_LOCAL_SIZE=6".into(), Some((3, 6))),
            ("PALS_LOCAL_RANKID=0 PALS_LOCAL_SIZE=0".into(), None),
        ] {
            assert_eq!(within(&variables, |environment| environment.place_on_node()), place, "{variables}");
        }
    }
}
