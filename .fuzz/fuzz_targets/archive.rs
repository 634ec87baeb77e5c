//! The choice among a tar archive's members. A `|` starts the next member, whose first line is its path.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut builder = tar::Builder::new(Vec::new());
    for member in bytes.split(|&byte| byte == b'|').take(4) {
        let mut pieces = member.splitn(2, |&byte| byte == b'\n');
        let path = pieces.next().unwrap_or_default();
        let data = pieces.next().unwrap_or_default();
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name.iter_mut().zip(path).for_each(|(slot, &byte)| *slot = byte);
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, data).unwrap();
    }
    krylith_fuzz::check(&builder.into_inner().unwrap(), "copy.mtx");
});
