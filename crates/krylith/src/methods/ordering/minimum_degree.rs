//! The greedy order, on Amestoy, Davis and Duff's quotient graph with their approximate degrees. The next vertex
//! is the one with the least fill for its weight, as Rothberg and Eisenstat estimate it.
//!
//! An eliminated vertex becomes an element, whose list is the clique that it leaves. A variable lists its elements
//! first, and then the variables that it is tied to directly.

use super::NONE;
use super::graph::Graph;

#[derive(Clone, Copy)]
struct Node {
    start: u32,
    len: u32,
    /// Of a variable: how many of its list are elements.
    elements: u32,
    /// Zero for an element, and for a variable that has joined another.
    weight: u32,
    /// The weight of a variable's neighbours at most, or of an element's clique. Zero once an element is absorbed.
    degree: u32,
    /// The last step at which a variable was in the pivot's clique, or an element met it.
    step: u32,
    /// Of an element that has met it: the weight of its clique outside the pivot's. Later a mark for comparing lists.
    outside: u32,
    /// The next of the vertices that are ordered with it, in a ring.
    follower: u32,
}

/// A variable's place in the bucket of its score.
#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

/// The room for an ordering, which can be used again.
#[derive(Default)]
pub(super) struct MinimumDegree {
    nodes: Vec<Node>,
    lists: Vec<u32>,
    /// Of the variables that may be pivots, and then of the buckets' heads.
    links: Vec<Link>,
    /// The variables from here on are only in view.
    free: usize,
    /// No bucket before it has a variable.
    lowest: usize,
    /// The weight of all variables.
    remaining: u32,
    order: Vec<u32>,
    clique: Vec<u32>,
    /// For the clique's variables: a sum over their lists, and the last earlier one in the same slot of `table`.
    digests: Vec<[u32; 2]>,
    table: Vec<u32>,
}

impl MinimumDegree {
    #[inline(always)]
    fn enqueue(&mut self, variable: usize, score: usize) {
        let head = (self.free + score).min(self.links.len() - 2);
        let next = std::mem::replace(&mut self.links[head].next, variable as u32);
        self.links[variable] = Link { previous: head as u32, next };
        self.links[next as usize].previous = variable as u32;
        self.lowest = self.lowest.min(head);
    }

    #[inline(always)]
    fn dequeue(&mut self, variable: usize) {
        let Link { previous, next } = self.links[variable];
        self.links[previous as usize].next = next;
        self.links[next as usize].previous = previous;
    }

    /// Rises with the fill, of which `clique` of the `degree` neighbours cause none among themselves.
    #[inline(always)]
    fn score(degree: u32, clique: u32, weight: u32) -> usize {
        let fill = (degree - clique) as f32 * (degree + clique) as f32;
        (4.0 * fill / (weight as f32).sqrt()).sqrt() as usize
    }

    fn start(&mut self, graph: Graph, free: usize) {
        self.nodes.clear();
        self.nodes.extend((0..).zip(&graph.vertices).map(|(number, vertex)| Node {
            start: vertex.start,
            len: vertex.len,
            elements: 0,
            weight: vertex.weight,
            degree: graph.neighbours(number as usize).iter().map(|&other| graph.weight(other as usize)).sum(),
            step: 0,
            outside: 0,
            follower: number,
        }));
        self.remaining = graph.vertices.iter().map(|vertex| vertex.weight).sum();
        self.lists = graph.neighbours;
        self.lists.reserve(self.lists.len() / 2 + self.nodes.len());
        self.free = free;
        // The last link ends every bucket.
        let end = free + (2 * self.remaining as usize).min(1024 + self.remaining as usize / 4) + 1;
        self.links.clear();
        self.links.resize(end + 1, Link { previous: NONE, next: end as u32 });
        self.lowest = end;
        for variable in (0..free).rev() {
            let Node { degree, weight, .. } = self.nodes[variable];
            self.enqueue(variable, Self::score(degree, 0, weight));
        }
        self.order.clear();
    }

    /// Orders a variable and its followers.
    #[inline(always)]
    fn retire(&mut self, variable: usize) {
        self.remaining -= std::mem::take(&mut self.nodes[variable].weight);
        let mut vertex = variable as u32;
        loop {
            self.order.push(vertex);
            vertex = self.nodes[vertex as usize].follower;
            if vertex as usize == variable {
                break;
            }
        }
    }

    /// Gathers the pivot's neighbours, absorbs its elements, and gives the neighbours' weight.
    #[inline(always)]
    fn form_clique(&mut self, pivot: usize, step: u32) -> u32 {
        let Node { start, len, elements, .. } = self.nodes[pivot];
        let MinimumDegree { nodes, lists, clique, .. } = self;
        let own = &lists[start as usize..][..len as usize];
        let mut weight = 0;
        clique.clear();
        for k in 0..=elements as usize {
            let list = match own[..elements as usize].get(k) {
                Some(&element) => {
                    let element = &mut nodes[element as usize];
                    element.degree = 0;
                    &lists[element.start as usize..][..std::mem::take(&mut element.len) as usize]
                }
                None => &own[k..],
            };
            for &variable in list {
                let node = &mut nodes[variable as usize];
                if node.weight > 0 && node.step != step {
                    node.step = step;
                    weight += node.weight;
                    clique.push(variable);
                }
            }
        }
        weight
    }

    /// Finds, for each element that meets the clique, the weight that lies outside it.
    #[inline(always)]
    fn measure_elements(&mut self, step: u32) {
        for &variable in &self.clique {
            let Node { start, elements, weight, .. } = self.nodes[variable as usize];
            for &element in &self.lists[start as usize..][..elements as usize] {
                let element = &mut self.nodes[element as usize];
                let before = if element.step == step { element.outside } else { element.degree };
                element.outside = before.saturating_sub(weight);
                element.step = step;
            }
        }
    }

    /// Drops from a variable's list what the pivot's element covers, and adds that. Gives the weight that the
    /// rest reaches, and a sum over the list.
    #[inline(always)]
    fn prune(&mut self, variable: usize, pivot: usize, step: u32) -> (u32, u32) {
        let Node { start, len, elements, .. } = self.nodes[variable];
        let list = &mut self.lists[start as usize..][..len as usize];
        let mut reach = 0u64;
        let mut digest = 0u32;
        let mut end = 0;
        for k in 0..elements as usize {
            let number = list[k];
            let element = &mut self.nodes[number as usize];
            let stays = element.outside > 0;
            element.degree = if stays { element.degree } else { 0 };
            element.len = if stays { element.len } else { 0 };
            reach += u64::from(element.outside);
            digest = digest.wrapping_add(if stays { number } else { 0 });
            list[end] = number;
            end += usize::from(stays);
        }
        let first_variable = end;
        for k in elements as usize..list.len() {
            let number = list[k];
            let other = &self.nodes[number as usize];
            let weight = if other.step == step { 0 } else { other.weight };
            reach += u64::from(weight);
            digest = digest.wrapping_add(if weight > 0 { number } else { 0 });
            list[end] = number;
            end += usize::from(weight > 0);
        }
        // There is room, since the pivot or one of its elements was in the list.
        list[end] = list[first_variable];
        list[first_variable] = pivot as u32;
        let node = &mut self.nodes[variable];
        node.elements = first_variable as u32 + 1;
        node.len = end as u32 + 1;
        (reach.min(self.remaining.into()) as u32, digest)
    }

    /// Whether two variables have the same list.
    fn are_twins(&mut self, first: usize, second: usize) -> bool {
        let list =
            |variable: usize| &self.lists[self.nodes[variable].start as usize..][..self.nodes[variable].len as usize];
        let [own, theirs] = [list(first), list(second)];
        if own.len() != theirs.len() {
            return false;
        }
        own.iter().for_each(|&number| self.nodes[number as usize].outside = NONE);
        let is_same = theirs.iter().all(|&number| self.nodes[number as usize].outside == NONE);
        own.iter().for_each(|&number| self.nodes[number as usize].outside = 0);
        is_same
    }

    /// Joins the clique's variables that can no longer be told apart.
    #[inline(always)]
    fn merge_twins(&mut self) {
        let bits = self.clique.len().next_power_of_two().ilog2() + 1;
        self.table.clear();
        self.table.resize(1 << bits, NONE);
        for k in 0..self.clique.len() {
            let variable = self.clique[k] as usize;
            let digest = self.digests[k][0];
            let slot = (digest.wrapping_mul(0x9e37_79b1) >> (32 - bits)) as usize;
            let mut earlier = self.table[slot];
            while let Some(&[theirs, before]) = self.digests.get(earlier as usize) {
                let other = self.clique[earlier as usize] as usize;
                if theirs == digest && (other < self.free) == (variable < self.free) && self.are_twins(other, variable)
                {
                    let Node { weight, follower, .. } = self.nodes[variable];
                    self.nodes[other].weight += weight;
                    self.nodes[variable].follower = std::mem::replace(&mut self.nodes[other].follower, follower);
                    self.nodes[variable].weight = 0;
                    self.nodes[variable].len = 0;
                    break;
                }
                earlier = before;
            }
            if earlier == NONE {
                self.digests[k][1] = std::mem::replace(&mut self.table[slot], k as u32);
            }
        }
    }

    /// Copies the lists that are still in use.
    #[cold]
    fn compact(&mut self) {
        let live: usize = self.nodes.iter().map(|node| node.len as usize).sum();
        let mut lists = Vec::with_capacity(live + live / 2 + 2 * self.nodes.len());
        for node in &mut self.nodes {
            let start = std::mem::replace(&mut node.start, lists.len() as u32);
            lists.extend(&self.lists[start as usize..][..node.len as usize]);
        }
        self.lists = lists;
    }

    fn eliminate(&mut self, pivot: usize, step: u32) {
        self.dequeue(pivot);
        self.retire(pivot);
        let mut weight = self.form_clique(pivot, step);
        self.measure_elements(step);
        self.digests.clear();
        for k in 0..self.clique.len() {
            let variable = self.clique[k] as usize;
            let (reach, digest) = self.prune(variable, pivot, step);
            if variable < self.free {
                self.dequeue(variable);
                // With no neighbour outside the clique it causes no fill.
                if reach == 0 {
                    weight -= self.nodes[variable].weight;
                    self.nodes[variable].len = 0;
                    self.retire(variable);
                    continue;
                }
            }
            self.nodes[variable].degree = self.nodes[variable].degree.min(reach);
            self.clique[self.digests.len()] = variable as u32;
            self.digests.push([digest, NONE]);
        }
        self.clique.truncate(self.digests.len());
        self.merge_twins();

        self.nodes[pivot].len = 0;
        if self.lists.capacity() - self.lists.len() < self.clique.len() {
            self.compact();
        }
        let start = self.lists.len();
        for k in 0..self.clique.len() {
            let variable = self.clique[k] as usize;
            let node = &mut self.nodes[variable];
            let own = node.weight;
            if own == 0 {
                continue;
            }
            node.degree = (node.degree + weight).min(self.remaining) - own;
            let score = Self::score(node.degree, weight - own, own);
            self.lists.push(variable as u32);
            if variable < self.free {
                self.enqueue(variable, score);
            }
        }
        let len = (self.lists.len() - start) as u32;
        self.nodes[pivot] = Node { start: start as u32, len, degree: weight, ..self.nodes[pivot] };
    }

    /// Orders the first `free` vertices. The others are to come later, and list only their neighbours among these.
    /// The order is cut short once `is_stopped`.
    pub fn order(&mut self, graph: Graph, free: usize, is_stopped: impl Fn() -> bool) -> &[u32] {
        const STEPS_BETWEEN_LOOKS: u32 = 2048;
        self.start(graph, free);
        let mut step = 0;
        while self.order.len() < free {
            match self.links[self.lowest].next as usize {
                pivot if pivot < free => {
                    step += 1;
                    self.eliminate(pivot, step);
                    if step % STEPS_BETWEEN_LOOKS == 0 && is_stopped() {
                        break;
                    }
                }
                _ => self.lowest += 1,
            }
        }
        &self.order
    }
}
