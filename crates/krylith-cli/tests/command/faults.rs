use super::*;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

#[test]
fn a_signal_ends_the_command_and_leaves_the_earlier_output() {
    for (signal, message) in [(libc::SIGINT, "interrupted"), (libc::SIGTERM, "terminated"), (libc::SIGKILL, "")] {
        let folder = Folder::new();
        let mut shell = folder.shell("exec env --default-signal krylith solve /dev/stdin --out x.txt");
        let mut child = shell.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A pipe holds less than this, so the command has opened its output and is reading by the end.
        let mut input = child.stdin.take().unwrap();
        input.write_all((MATRIX.to_owned() + &"\n".repeat(1 << 18)).as_bytes()).unwrap();
        folder.run(&format!("kill -{signal} {}", child.id()), 0);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.signal(), Some(signal));
        assert!(String::from_utf8_lossy(&output.stderr).contains(message));
        assert_eq!((&*folder.read("x.txt"), &*folder.run("ls -A", 0).stdout), ("earlier", "a.mtx\nb.txt\nx.txt\n"));
    }
}

#[test]
fn a_full_disk_is_reported() {
    let folder = Folder::new();
    folder.refuse("ulimit -f 1; krylith convert poisson2d:9 x.txt.mtx", 2, "cannot write");
    folder.refuse("ulimit -f 1; krylith trisolve poisson2d:20 --lower --out x.txt", 2, "x.txt: cannot write");
    folder.refuse("krylith solve a.mtx --out x.txt > /dev/full", 2, "No space");
}

#[test]
fn a_closed_pipe_is_reported() {
    let (folder, (reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
    drop(reader);
    folder.run("krylith convert poisson2d:200 /dev/stdout | head -1; exit ${PIPESTATUS[0]}", 2);
    let output = folder.shell("krylith solve a.mtx --out x.txt").stdout(writer).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to standard output"));
    assert_eq!((output.status.code(), &*folder.read("x.txt")), (Some(2), "earlier"));
}

#[test]
fn too_little_memory_is_reported() {
    let folder = Folder::new();
    folder.refuse("ulimit -v 1000000; krylith solve poisson3d:400 --threads 1 --out x.txt", 2, "out of memory");
    folder.refuse("ulimit -v 1000000; krylith solve a.mtx --threads 1000 --out x.txt", 2, "threads");
}

#[test]
fn input_without_end_is_refused() {
    let folder = Folder::new();
    folder.refuse("gzip < /dev/zero | krylith solve /dev/stdin --out x.txt", 2, "limit");
    folder.refuse("(cat a.mtx; yes 1 1 1) | gzip | krylith solve /dev/stdin --out x.txt", 2, "line 8");
}

#[test]
fn an_output_does_not_replace_what_it_should_not() {
    let folder = Folder::new();
    folder.run("ln -s a.mtx link.mtx; mkdir results; ln -s results/x.txt later.txt", 0);
    folder.refuse("krylith solve a.mtx --out link.mtx", 2, "would replace a.mtx");
    folder.refuse("krylith trisolve a.mtx --lower --out a.mtx", 2, "would replace a.mtx");
    folder.refuse("krylith solve a.mtx --report x.txt", 2, ".html");
    folder.refuse("krylith solve a.mtx --out missing/", 2, "cannot write");
    folder.run("krylith solve a.mtx --out later.txt && test -L later.txt -a -s results/x.txt", 0);
    folder.run("krylith solve a.mtx --out /dev/stdout >> x.txt", 0);
    assert!(folder.read("x.txt").starts_with("earlier") && folder.read("x.txt").contains("MatrixMarket"));
    assert_eq!(folder.read("a.mtx"), MATRIX);
}

#[test]
fn a_system_is_not_read_as_its_right_hand_side() {
    let folder = Folder::new();
    folder.run("krylith convert a.mtx both.petsc --rhs b.txt", 0);
    folder.refuse("krylith solve a.mtx --rhs both.petsc --out x.txt", 2, "a matrix and then vectors");
}

#[test]
fn the_rest_of_an_archive_is_neither_replaced_nor_dropped_unsaid() {
    let folder = Folder::new();
    folder.run("tar cf bundle a.mtx b.txt", 0);
    folder.refuse("krylith solve a.mtx --rhs bundle:b.txt --out bundle", 2, "would replace bundle:b.txt");
    folder.refuse("krylith solve a.mtx --x0 bundle:b.txt --out bundle", 2, "would replace bundle:b.txt");
    folder.refuse("krylith trisolve a.mtx --lower --rhs bundle:b.txt --out bundle", 2, "would replace bundle:b.txt");
    assert!(folder.run("krylith convert bundle c.mtx", 0).stderr.contains("left out of bundle: `b.txt`"));
}
