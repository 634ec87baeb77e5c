//! Messages within one process: the communicator of size one, and ranks on threads in tests.

use super::node::Node;
use super::transport::{Done, Merge, Parcel, Transfer, Transport};
use crate::base::error::{Error, ErrorKind, Result, ensure};
use crate::base::lock;
use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// Group, sender, receiver and tag.
type Channel = (u64, usize, usize, u32);
const COLLECTIVE_TAG: u32 = u32::MAX;
const PATIENCE: Duration = Duration::from_secs(240);

#[derive(Default)]
struct Letters {
    /// By channel and serial number, as MPI matches sends and receives in the order they began.
    waiting: HashMap<(Channel, u64), Vec<u8>>,
    sent: HashMap<Channel, u64>,
    awaited: HashMap<Channel, u64>,
    abandoned: bool,
}

#[derive(Default)]
struct Office {
    letters: Mutex<Letters>,
    arrival: Condvar,
}

#[derive(Clone)]
pub(super) struct Mailbox {
    office: Arc<Office>,
    group: u64,
    rank: usize,
    size: usize,
}

fn next(serials: &mut HashMap<Channel, u64>, channel: Channel) -> (Channel, u64) {
    let serial = serials.entry(channel).or_default();
    *serial += 1;
    (channel, *serial)
}

impl Mailbox {
    pub fn group(size: usize) -> impl Iterator<Item = Mailbox> {
        let office = Arc::<Office>::default();
        (0..size).map(move |rank| Mailbox { office: office.clone(), group: 0, rank, size })
    }

    fn post(&self, to: usize, tag: u32, bytes: &[u8]) {
        let mut letters = lock(&self.office.letters);
        let key = next(&mut letters.sent, (self.group, self.rank, to, tag));
        letters.waiting.insert(key, bytes.to_vec());
        self.office.arrival.notify_all();
    }

    fn expect(&self, from: usize, tag: u32) -> (Channel, u64) {
        next(&mut lock(&self.office.letters).awaited, (self.group, from, self.rank, tag))
    }

    fn collect(&self, key: (Channel, u64)) -> Result<Vec<u8>> {
        let absent = |letters: &mut Letters| self.size > 1 && !letters.abandoned && !letters.waiting.contains_key(&key);
        let waited = self.office.arrival.wait_timeout_while(lock(&self.office.letters), PATIENCE, absent);
        let letter = waited.ok().and_then(|(mut letters, _)| letters.waiting.remove(&key));
        let (_, from, ..) = key.0;
        letter.ok_or_else(|| Error::new(ErrorKind::Communication, format!("rank {from} sent no matching message")))
    }

    fn share(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        (0..self.size).for_each(|to| self.post(to, COLLECTIVE_TAG, message));
        (0..self.size).map(|from| self.collect(self.expect(from, COLLECTIVE_TAG))).collect()
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock(&self.office.letters).abandoned = true;
            self.office.arrival.notify_all();
        }
    }
}

struct Awaited(Mailbox, (Channel, u64), Box<dyn Parcel>);

impl Transfer for Awaited {
    fn wait(self: Box<Self>) -> Result<(Box<dyn Parcel>, usize)> {
        let Awaited(mailbox, key, mut parcel) = *self;
        let (letter, room) = (mailbox.collect(key)?, parcel.bytes());
        ensure!(
            letter.len() <= room.len(),
            "a message is longer than the buffer that receives it, or has another type"
        );
        room[..letter.len()].copy_from_slice(&letter);
        Ok((parcel, letter.len()))
    }
}

impl Transport for Mailbox {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn send(&self, to: usize, tag: u16, mut parcel: Box<dyn Parcel>) -> Result<Box<dyn Transfer>> {
        self.post(to, tag.into(), parcel.bytes());
        Ok(Box::new(Done(parcel)))
    }

    fn receive(&self, from: usize, tag: u16, parcel: Box<dyn Parcel>) -> Result<Box<dyn Transfer>> {
        Ok(Box::new(Awaited(self.clone(), self.expect(from, tag.into()), parcel)))
    }

    fn merge(&self, message: &mut [u8], _root: Option<usize>, merge: &Merge) -> Result<()> {
        let merged = self.share(message)?.into_iter().reduce(|lower, mut higher| {
            merge(&lower, &mut higher);
            higher
        });
        message.copy_from_slice(&merged.unwrap_or_default());
        Ok(())
    }

    fn begin_merge(&self, mut message: Box<dyn Parcel>, merge: Box<Merge<'static>>) -> Result<Box<dyn Transfer>> {
        self.merge(message.bytes(), None, &merge)?;
        Ok(Box::new(Done(message)))
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<u8>> {
        Ok(self.share(message)?.concat())
    }

    fn announce(&self, counts: &[[usize; 2]]) -> Result<Vec<[usize; 2]>> {
        let told = |(from, counts): (usize, &Vec<u8>)| {
            let counts: Vec<[usize; 2]> = bytemuck::pod_collect_to_vec(counts);
            counts.iter().find(|[to, _]| *to == self.rank).map(|&[_, count]| [from, count])
        };
        Ok(self.share(bytemuck::cast_slice(counts))?.iter().enumerate().filter_map(told).collect())
    }

    fn broadcast(&self, message: &mut [u8], root: usize) -> Result<()> {
        message.copy_from_slice(&self.share(message)?[root]);
        Ok(())
    }

    fn split(&self, colour: u32) -> Result<Arc<dyn Transport>> {
        let colours = self.share(&colour.to_le_bytes())?;
        let alike = |ranks: usize| colours[..ranks].iter().filter(|other| **other == colour.to_le_bytes()).count();
        // The count of collectives so far tells this split from earlier ones, and all ranks agree on it.
        let serial = lock(&self.office.letters).sent[&(self.group, self.rank, self.rank, COLLECTIVE_TAG)];
        let group = crate::base::random::hash(self.group, serial << 32 | u64::from(colour));
        Ok(Arc::new(Mailbox { office: self.office.clone(), group, rank: alike(self.rank), size: alike(self.size) }))
    }

    fn node(&self) -> Node {
        Node::new((self.rank, self.size), self.size)
    }

    fn abort(&self, status: i32) -> ! {
        std::process::exit(status)
    }
}
