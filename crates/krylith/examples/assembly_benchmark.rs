//! Times one form of assembly on a mesh that `benchmarks/assembly/run` has written, and prints the figures as JSON.
//! Run it with `--release`, on one rank, under Linux.

use krylith::{Assembly, Context, ElementAssembly, Layout, Matrix};
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const REASSEMBLIES: usize = 3;

struct Mesh {
    nodes: usize,
    block_size: usize,
    starts: Vec<u32>,
    connectivity: Vec<u32>,
    /// Each element's matrix is a multiple of the first of these.
    template: Vec<f64>,
}

impl Mesh {
    fn read(path: &str) -> Result<Self> {
        let words: Vec<u32> = std::fs::read(path)?.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)).collect();
        let (header, rest) = words.split_first_chunk().ok_or("the mesh is empty")?;
        let [nodes, block_size, elements, most_nodes] = header.map(|word: u32| word as usize);
        let (starts, rest) = rest.split_at(elements + 1);
        Ok(Mesh {
            nodes,
            block_size,
            starts: starts.to_vec(),
            connectivity: rest[..starts[elements] as usize].to_vec(),
            template: (0..(most_nodes * block_size).pow(2)).map(|k| 1.0 / (k + 3) as f64).collect(),
        })
    }

    fn elements(&self) -> impl Iterator<Item = &[u32]> {
        self.starts.windows(2).map(|span| &self.connectivity[span[0] as usize..span[1] as usize])
    }

    fn element_matrix(&self, element: usize, round: usize, out: &mut [f64]) {
        let factor = (1 + round + element % 7) as f64;
        out.iter_mut().zip(&self.template).for_each(|(out, value)| *out = factor * value);
    }

    /// By unknowns, so that the assembly is not told of the nodes.
    fn add_all(&self, mut assembly: Assembly<f64>, round: usize) -> krylith::Result<Matrix<f64>> {
        let size = self.block_size as u32;
        let mut unknowns = Vec::new();
        let mut values = self.template.clone();
        for (element, nodes) in self.elements().enumerate() {
            unknowns.clear();
            for node in nodes {
                unknowns.extend(node * size..(node + 1) * size);
            }
            let values = &mut values[..unknowns.len().pow(2)];
            self.element_matrix(element, round, values);
            assembly.add_block(&unknowns, &unknowns, values);
        }
        assembly.into_matrix()
    }
}

fn status_bytes(key: &str) -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(key)).ok_or("the system does not report memory")?;
    Ok(1024 * line.trim_end_matches("kB").trim().parse::<usize>()?)
}

/// Of all threads together.
fn cpu_seconds() -> Result<f64> {
    let mut nanoseconds = 0;
    for task in std::fs::read_dir("/proc/self/task")? {
        let text = std::fs::read_to_string(task?.path().join("schedstat"))?;
        nanoseconds += text.split(' ').next().unwrap_or_default().parse::<u64>()?;
    }
    Ok(nanoseconds as f64 * 1e-9)
}

struct Stopwatch {
    wall: Instant,
    cpu: f64,
}

impl Stopwatch {
    fn start() -> Result<Self> {
        Ok(Stopwatch { cpu: cpu_seconds()?, wall: Instant::now() })
    }

    fn json(self) -> Result<String> {
        let wall = self.wall.elapsed().as_secs_f64();
        Ok(format!(r#"{{"wall": {wall}, "cpu": {}}}"#, cpu_seconds()? - self.cpu))
    }
}

/// A hash of every entry's place and bits.
fn digest(a: &Matrix<f64>) -> Result<u64> {
    let mut digest = 0u64;
    for row in a.layout().owned() {
        for (column, value) in a.row(row)? {
            for word in [row as u64, column as u64, value.to_bits()] {
                digest = (digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }
    }
    Ok(digest)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, form, threads] = &arguments[..] else {
        return Err("usage: assembly_benchmark MESH calls|elements THREADS".into());
    };
    let context = Context::builder().threads(threads.parse()?).build()?;
    let mesh = Mesh::read(path)?;
    let layout = Layout::even(context.communicator(), mesh.nodes * mesh.block_size, mesh.block_size)?;
    let before = status_bytes("VmRSS:")?;

    let stopwatch = Stopwatch::start()?;
    let builder = ElementAssembly::builder(&context, &layout).block_size(mesh.block_size);
    let plan = (form == "elements").then(|| builder.build(mesh.elements())).transpose()?;
    let mut a = match &plan {
        Some(plan) => plan.matrix(|element, out| mesh.element_matrix(element, 0, out))?,
        None => mesh.add_all(Assembly::new(&context, &layout), 0)?,
    };
    let first = stopwatch.json()?;
    let first_digest = digest(&a)?;

    let mut again = Vec::new();
    for round in 1..=REASSEMBLIES {
        let stopwatch = Stopwatch::start()?;
        match &plan {
            Some(plan) => plan.refill(&mut a, |element, out| mesh.element_matrix(element, round, out))?,
            None => a = mesh.add_all(Assembly::on_pattern_of(&a), round)?,
        }
        again.push(stopwatch.json()?);
    }
    let peak = status_bytes("VmHWM:")? - before;
    let again = again.join(", ");
    println!(
        r#"{{"first": {first}, "again": [{again}], "peak": {peak}, "digests": [{first_digest}, {}]}}"#,
        digest(&a)?
    );
    Ok(())
}
