use super::*;

/// Open MPI, for any user and any number of cores, on shared memory and loopback only.
const MPIRUN: &str = "timeout 60 mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 \
                      --mca btl self,vader --mca oob_tcp_if_include lo -n 3";

#[test]
fn mpirun_gives_one_report_and_the_same_file() {
    let folder = Folder::new();
    folder.run("krylith convert elasticity:4 e.mtx --coordinates xyz.txt; awk 'NR % 3 == 1' xyz.txt > nodes.txt", 0);
    let solve = "krylith solve e.mtx --coordinates nodes.txt --method cg --pc pbjacobi --json --out";
    folder.run(&format!("{solve} one.mtx"), 0);
    assert_eq!(folder.run(&format!("{MPIRUN} {solve} three.mtx --report r.html"), 0).json()["ranks"], 3);
    assert_eq!(folder.read("one.mtx"), folder.read("three.mtx"));
}

#[test]
fn ranks_share_a_gradient_as_they_do_the_matrix() {
    let folder = edges::cavity();
    let solve = format!("{MPIRUN} {} --pc ams", edges::SOLVE);
    folder.refuse(&format!("{solve} --gradient cut.mtx --coordinates xyz.txt"), 2, "cut.mtx: row 540");
    edges::assert_solved(&folder, &format!("{solve} {}", edges::HINTS));
    // Its 135 blocks are cut unevenly between two ranks, and the gradient's 540 rows evenly.
    let on_two = solve.replace("-n 3", "-n 2");
    edges::assert_solved(&folder, &format!("{on_two} {} --block-size 4", edges::HINTS));
}

#[test]
fn one_rank_may_ask_for_the_version_before_all_solve() {
    let folder = Folder::new();
    folder.write("job.sh", "[ $OMPI_COMM_WORLD_RANK != 0 ] || krylith --version >&2; krylith solve poisson2d:5 --json");
    assert_eq!(folder.run(&format!("{MPIRUN} sh job.sh"), 0).json()["ranks"], 3);
}

#[test]
fn a_fault_on_the_last_rank_is_reported_once() {
    let folder = Folder::new();
    folder.write("zero.mtx", &MATRIX.replace("3 3 4", "3 3 0"));
    let run = folder.refuse(&format!("{MPIRUN} krylith trisolve zero.mtx --lower --out x.txt"), 1, "row 3");
    assert_eq!(run.stderr.matches("row 3").count(), 1);
}

#[test]
fn a_killed_rank_ends_the_job() {
    // Rank 0 reads for ever. Once it has taken more than a pipe holds, rank 1 is killed.
    let line = format!(
        "mkfifo pipe; {MPIRUN} bash -c 'echo $$ > pid$OMPI_COMM_WORLD_RANK; exec krylith solve pipe --out x.txt' & \
         exec 3> pipe; cat a.mtx >&3; yes '' | head -300000 >&3; kill -9 $(cat pid1); rm pipe pid?; wait $!"
    );
    Folder::new().refuse(&line, 137, "signal 9");
}
