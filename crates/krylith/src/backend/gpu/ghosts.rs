//! A grid's ghost exchange on the device: one launch packs all messages, one copies all periodic images, one unpacks.

use super::Gpu;
use super::field::describe;
use super::launch::{Source, arguments, source};
use super::memory::Buffer;
use super::staging::Arrival;
use crate::backend::ghosts::Regions;
use crate::base::error::Result;
use crate::base::region::Region;
use std::sync::Arc;

const GHOSTS: Source = source!("offsets.h", "regions.h", "ghosts.c");

/// Pairs of boxes with equally many points, as `copy_boxes` reads them.
struct BoxCopy {
    count: usize,
    points: usize,
    /// How many items the source and the target must hold.
    source_len: usize,
    target_len: usize,
    /// The first point of each pair, and where its two regions are described in `regions`.
    starts: Buffer,
    places: Buffer,
    regions: Buffer,
}

impl BoxCopy {
    /// `None` if there are no pairs.
    fn new(gpu: &Gpu, pairs: &[(Region, Region)]) -> Result<Option<Self>> {
        if pairs.is_empty() {
            return Ok(None);
        }
        let mut points = 0;
        let mut starts = Vec::new();
        let mut places = Vec::new();
        let mut regions = Vec::new();
        for (source, target) in pairs {
            starts.push(points);
            points += source.len();
            for region in [source, target] {
                places.push(regions.len());
                describe(region, &mut regions);
            }
        }
        let stored = |bytes: &[u8]| {
            let buffer = gpu.allocate::<u8>(bytes.len())?;
            gpu.begin_store(bytes, &buffer, 0).map(|()| buffer)
        };
        Ok(Some(BoxCopy {
            count: pairs.len(),
            points,
            source_len: pairs.iter().map(|(source, _)| source.end()).max().unwrap_or(0),
            target_len: pairs.iter().map(|(_, target)| target.end()).max().unwrap_or(0),
            starts: stored(bytemuck::cast_slice(&starts))?,
            places: stored(bytemuck::cast_slice(&places))?,
            regions: stored(bytemuck::cast_slice(&regions))?,
        }))
    }

    /// An item has `width` bytes, in whole words.
    fn run(&self, gpu: &Gpu, width: usize, source: &Buffer, target: &Buffer) -> Result<()> {
        let words = width / 4;
        let source = source.holding::<u32>(self.source_len * words);
        let target = target.holding::<u32>(self.target_len * words);
        let arguments =
            arguments![self.points, words, self.count, self.starts, self.places, self.regions, source, target];
        // SAFETY: the arrays were just checked to hold all regions.
        unsafe { gpu.launch(GHOSTS, "copy_boxes", self.points * words, &arguments) }
    }
}

/// Each region of the messages, and its place when they all follow each other.
fn with_places(messages: &[Vec<Region>]) -> impl Iterator<Item = (Region, Region)> {
    messages.iter().flatten().scan(0, |end, region| {
        let place = Region { first: *end, ..Region::leading(region.len()) };
        *end += region.len();
        Some((region.clone(), place))
    })
}

/// [`Regions`] on a device.
pub(crate) struct DeviceFaces {
    gpu: Arc<Gpu>,
    pack: Option<BoxCopy>,
    images: Option<BoxCopy>,
    unpack: Option<BoxCopy>,
    /// The messages that leave, and then those that have arrived: the queue keeps the two apart.
    messages: Option<Buffer>,
}

impl DeviceFaces {
    pub fn new(gpu: &Arc<Gpu>, regions: &Regions) -> Result<Self> {
        let received = with_places(&regions.received).map(|(region, place)| (place, region));
        Ok(DeviceFaces {
            gpu: gpu.clone(),
            pack: BoxCopy::new(gpu, &Vec::from_iter(with_places(&regions.sent)))?,
            images: BoxCopy::new(gpu, &regions.images)?,
            unpack: BoxCopy::new(gpu, &Vec::from_iter(received))?,
            messages: None,
        })
    }

    pub fn is_on(&self, gpu: &Arc<Gpu>) -> bool {
        Arc::ptr_eq(&self.gpu, gpu)
    }

    /// Starts all messages on their way to the host, one after another.
    pub fn pack(&mut self, width: usize, field: &Buffer) -> Result<Arrival> {
        let Some(pack) = &self.pack else { return self.gpu.begin_download(field, 0) };
        let messages = self.gpu.room_in(&mut self.messages, pack.points * width)?;
        pack.run(&self.gpu, width, field, messages)?;
        self.gpu.begin_download(messages, pack.points * width)
    }

    pub fn copy_images(&self, width: usize, field: &Buffer) -> Result<()> {
        self.images.as_ref().map_or(Ok(()), |images| images.run(&self.gpu, width, field, field))
    }

    pub fn unpack(&mut self, width: usize, arrived: &[u8], field: &Buffer) -> Result<()> {
        let Some(unpack) = &self.unpack else { return Ok(()) };
        let messages = self.gpu.room_in(&mut self.messages, arrived.len())?;
        self.gpu.begin_upload(arrived, messages, 0)?;
        unpack.run(&self.gpu, width, messages, field)
    }
}
