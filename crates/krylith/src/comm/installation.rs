//! Where the launcher that started this process is installed.

use std::path::PathBuf;

/// The processes through which MPI's own launchers start ranks.
const DAEMONS: [&str; 5] = ["orterun", "orted", "prte", "prted", "hydra_pmi_proxy"];

/// The folder above the launcher's `bin`, even if it started this process through scripts.
pub(super) fn installation() -> Option<PathBuf> {
    let lineage = std::iter::successors(Some(std::process::id()), |&process| parent(process));
    let daemon = lineage.filter_map(program).find(|program| DAEMONS.iter().any(|name| program.ends_with(name)))?;
    daemon.ancestors().nth(2).map(PathBuf::from)
}

#[cfg(not(target_os = "macos"))]
fn parent(process: u32) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

#[cfg(not(target_os = "macos"))]
fn program(process: u32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{process}/exe")).ok()
}

#[cfg(target_os = "macos")]
fn parent(process: u32) -> Option<u32> {
    const SIZE: libc::c_int = size_of::<libc::proc_bsdinfo>() as _;
    let mut record = std::mem::MaybeUninit::<libc::proc_bsdinfo>::uninit();
    // SAFETY: the record has this size, and is read only if the system has filled it.
    let parent = unsafe {
        let filled = libc::proc_pidinfo(process as _, libc::PROC_PIDTBSDINFO, 0, record.as_mut_ptr().cast(), SIZE);
        (filled == SIZE).then(|| record.assume_init().pbi_ppid)
    };
    // Process 0 is its own parent.
    parent.filter(|&parent| parent != 0)
}

#[cfg(target_os = "macos")]
fn program(process: u32) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    let mut path = [0u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the buffer has this length.
    let len = unsafe { libc::proc_pidpath(process as _, path.as_mut_ptr().cast(), path.len() as u32) };
    (len > 0).then(|| std::ffi::OsStr::from_bytes(&path[..len as usize]).into())
}
