//! Messages within one process: the communicator of size one, and ranks on threads in tests.

use super::node::Node;
use super::transport::{Direction, Done, Merge, Parcel, Posting, Transfer, Transport};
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

    fn deliver(&self, to: usize, tag: u32, bytes: &[u8]) {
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
        (0..self.size).for_each(|to| self.deliver(to, COLLECTIVE_TAG, message));
        (0..self.size).map(|from| self.collect(self.expect(from, COLLECTIVE_TAG))).collect()
    }

    /// Merges the messages of the first `ranks`, if there are any.
    fn merge_first(&self, ranks: usize, message: &mut [u8], merge: &Merge) -> Result<()> {
        let merged = self.share(message)?.into_iter().take(ranks).reduce(|lower, mut higher| {
            merge(&lower, &mut higher);
            higher
        });
        if let Some(merged) = merged {
            message.copy_from_slice(&merged);
        }
        Ok(())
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
        self.deliver(to, tag.into(), parcel.bytes());
        Ok(Box::new(Done(parcel)))
    }

    fn receive(&self, from: usize, tag: u16, parcel: Box<dyn Parcel>) -> Result<Box<dyn Transfer>> {
        Ok(Box::new(Awaited(self.clone(), self.expect(from, tag.into()), parcel)))
    }

    unsafe fn post(&self, tag: u16, postings: &mut [Posting]) -> Result<()> {
        for posting in postings {
            match posting.direction {
                Direction::Receive => posting.ticket = self.expect(posting.peer, tag.into()).1 as usize,
                Direction::Send => {
                    // SAFETY: the caller's promise.
                    let letter = unsafe { std::slice::from_raw_parts(posting.address as *const u8, posting.bytes) };
                    self.deliver(posting.peer, tag.into(), letter);
                }
            }
        }
        Ok(())
    }

    unsafe fn complete(&self, tag: u16, postings: &[Posting]) -> Result<()> {
        let receive = |posting: &Posting| {
            let letter = self.collect(((self.group, posting.peer, self.rank, tag.into()), posting.ticket as u64))?;
            posting.check(letter.len())?;
            // SAFETY: the caller's promise, and the letter fits.
            unsafe { (posting.address as *mut u8).copy_from_nonoverlapping(letter.as_ptr(), letter.len()) };
            Ok(())
        };
        postings.iter().filter(|posting| posting.direction == Direction::Receive).map(receive).fold(Ok(()), Result::and)
    }

    fn reaches_cuda(&self) -> bool {
        false
    }

    fn merge(&self, message: &mut [u8], _root: Option<usize>, merge: &Merge) -> Result<()> {
        self.merge_first(self.size, message, merge)
    }

    fn merge_earlier(&self, message: &mut [u8], merge: &Merge) -> Result<()> {
        self.merge_first(self.rank, message, merge)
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
