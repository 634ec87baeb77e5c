//! Runs the command as a user does, from a shell in an empty folder.

mod edges;
mod faults;
mod files;
mod insight;
mod least_squares;
mod ranks;
mod solving;

use serde_json::Value;
use std::path::Path;
use std::process::{Command, Output};

/// With 4 on the diagonal and −1 beside it, so that (1, 2, 3) gives `RHS`.
const MATRIX: &str = "%%MatrixMarket matrix coordinate real symmetric\n3 3 5\n1 1 4\n2 1 -1\n2 2 4\n3 2 -1\n3 3 4\n";
const RHS: &str = "2\n4\n10\n";

struct Folder(tempfile::TempDir);

struct Run {
    stdout: String,
    stderr: String,
}

impl Folder {
    /// It holds `a.mtx`, `b.txt`, and an earlier `x.txt`.
    fn new() -> Self {
        let folder = Folder(tempfile::tempdir().unwrap());
        [("a.mtx", MATRIX), ("b.txt", RHS), ("x.txt", "earlier")]
            .iter()
            .for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn shell(&self, line: &str) -> Command {
        let built = Path::new(env!("CARGO_BIN_EXE_krylith")).parent().unwrap().display();
        let mut shell = Command::new("bash");
        shell
            .args(["-c", line])
            .current_dir(self.0.path())
            .env("PATH", format!("{built}:{}", std::env::var("PATH").unwrap()));
        shell
    }

    /// Runs a line, which must end with this status.
    #[track_caller]
    fn run(&self, line: &str, expected: i32) -> Run {
        let Output { status, stdout, stderr } = self.shell(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(status.code(), Some(expected), "{line}\n{stdout}{stderr}");
        Run { stdout, stderr }
    }

    /// Runs a line that must fail for this cause, and leave the folder as it was.
    #[track_caller]
    fn refuse(&self, line: &str, status: i32, cause: &str) -> Run {
        let files = || std::fs::read_dir(self.0.path()).unwrap().count();
        let (before, run) = (files(), self.run(line, status));
        assert!(run.stderr.contains(cause), "{line}\n{}", run.stderr);
        assert_eq!((&*self.read("x.txt"), files()), ("earlier", before), "{line}");
        run
    }

    #[track_caller]
    fn assert_solution(&self, expected: &[f64]) {
        let found: Vec<f64> = self.read("x.txt").split_whitespace().map(|word| word.parse().unwrap()).collect();
        let close = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5);
        assert!(close && found.len() == expected.len(), "{found:?}");
    }
}

impl Run {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
