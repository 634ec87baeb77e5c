//! Writes arrays for `numpy.load`, and CSR matrices for `scipy.sparse.load_npz`.

use crate::base::error::{Result, invalid};
use crate::io::entry::Entry;
use crate::io::output::{Columns, Rows, Writer};
use crate::io::write_failed;
use npyz::{DType, WriteOptions, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

fn start_array(writer: &mut Writer, item: &str, shape: &[usize]) -> Result<()> {
    let dtype = DType::Plain(item.parse().map_err(|cause| invalid!("{cause}"))?);
    let shape: Vec<_> = shape.iter().map(|&len| len as u64).collect();
    let header = WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(Vec::new()).write_header_only();
    writer.once(header.map_err(write_failed)?)
}

/// NumPy's name for a scalar type, and a function that appends a value of it.
fn scalars(complex: bool, single: bool) -> (&'static str, impl Fn(&Entry, &mut Vec<u8>) + Sync) {
    let put = move |entry: &Entry, out: &mut Vec<u8>| {
        for &part in &[entry.re, entry.im][..1 + usize::from(complex)] {
            if single { out.extend((part as f32).to_le_bytes()) } else { out.extend(part.to_le_bytes()) }
        }
    };
    ([["<f8", "<f4"], ["<c16", "<c8"]][usize::from(complex)][usize::from(single)], put)
}

/// One vector has one dimension; several are the columns of a two-dimensional array.
pub(in crate::io) fn npy(writer: &mut Writer, x: &Columns) -> Result<()> {
    let (item, put) = scalars(x.complex, x.single);
    start_array(writer, item, &[x.rows, x.count][..x.count.min(2)])?;
    writer.items(x.owned.clone(), x.count, &|rows, out| {
        rows.for_each(|row| (0..x.count).for_each(|column| put(&(x.entry)(row, column), out)))
    })
}

pub(in crate::io) fn npz(writer: &mut Writer, matrix: Option<&Rows>, x: &Columns) -> Result<()> {
    let (context, communicator) = (writer.context, writer.context.communicator());
    let mut zip = ZipWriter::new_stream(&mut *writer.out);
    let mut member = |name: &str, fill: &dyn Fn(&mut Writer) -> Result<()>| {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        communicator
            .agree(zip.start_file(format!("{name}.npy"), options).map_err(|cause| write_failed(cause.into())))?;
        fill(&mut Writer { context, out: &mut zip, shared: None })
    };
    if let Some(a) = matrix {
        let (index, width) =
            if i32::try_from(a.entries.max(a.rows).max(a.columns)).is_ok() { ("<i4", 4) } else { ("<i8", 8) };
        let put_index = |index: usize, out: &mut Vec<u8>| out.extend(&index.to_le_bytes()[..width]);
        let (item, put_value) = scalars(a.complex, a.single);
        let before: usize = communicator.all_gather(a.starts[a.owned.len()])?[..communicator.rank()].iter().sum();
        let mut small = |name, item, shape: &[usize], bytes: &[u8]| {
            member(name, &|writer| start_array(writer, item, shape).and_then(|()| writer.once(bytes.into())))
        };
        small("format", "|S3", &[], b"csr")?;
        small("_is_array", "|b1", &[], &[1])?;
        small("shape", "<i8", &[2], [a.rows, a.columns].map(usize::to_le_bytes).as_flattened())?;
        member("indptr", &|writer| {
            start_array(writer, index, &[a.rows + 1])?;
            writer.once(vec![0; width])?;
            writer.items(0..a.owned.len(), 1, &|rows, out| {
                rows.for_each(|row| put_index(before + a.starts[row + 1], out))
            })
        })?;
        member("indices", &|writer| {
            start_array(writer, index, &[a.entries])?;
            writer.rows(a, &|row, out| row.iter().for_each(|entry| put_index(entry.column, out)))
        })?;
        member("data", &|writer| {
            start_array(writer, item, &[a.entries])?;
            writer.rows(a, &|row, out| row.iter().for_each(|entry| put_value(entry, out)))
        })?;
    } else {
        member("arr_0", &|writer| npy(writer, x))?;
    }
    communicator.agree(zip.finish().map(drop).map_err(|cause| write_failed(cause.into())))
}
