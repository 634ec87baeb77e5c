//! `krylith devices`

use crate::console::Console;
use crate::outcome::{Failure, Status};
use krylith::{Device, DeviceInfo, devices};
use serde_json::{Value, json};

/// List this machine's GPUs, and what to install for those that were not found
#[derive(clap::Args)]
#[command(after_help = "Example:\n  krylith devices")]
pub struct Devices {
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
}

fn line(device: Device, index: usize, info: &DeviceInfo) -> String {
    let (name, gigabytes) = (format!("{device} {index}"), info.memory() as f64 / 1e9);
    let kind = if info.is_gpu() { "" } else { ", not a GPU" };
    let obstacle = info.obstacle().map_or(String::new(), |obstacle| format!("; cannot be used: {obstacle}"));
    format!("\n{name:10}{} ({gigabytes:.1} GB{kind}){obstacle}", info.name())
}

fn object((index, info): (usize, &DeviceInfo)) -> Value {
    json!({
        "index": index, "name": info.name(), "memory_bytes": info.memory(), "is_gpu": info.is_gpu(),
        "obstacle": info.obstacle(),
    })
}

pub fn run(arguments: &Devices, console: &Console) -> Result<Status, Failure> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (mut text, mut all) = (format!("{:10}{cores} threads", "cpu"), json!({ "cpu": { "threads": cores } }));
    for device in [Device::Cuda, Device::OpenCl] {
        let (name, listed) = (device.to_string(), devices(device));
        let (found, missing) = (listed.as_deref().unwrap_or_default(), listed.as_ref().err().map(ToString::to_string));
        text.extend(found.iter().enumerate().map(|(index, info)| line(device, index, info)));
        text.extend(missing.iter().map(|missing| format!("\n{name:10}none: {missing}")));
        all[name] = json!({ "devices": found.iter().enumerate().map(object).collect::<Value>(), "missing": missing });
    }
    console.print(if arguments.json { all.to_string() } else { text })?;
    Ok(Status::Done)
}
