//! Cuts a slice into consecutive parts, such as one for each task.

/// Cuts the next `len` items off the front.
#[inline(always)]
pub(crate) fn take_front<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    rest.split_off_mut(..len).expect("the parts fit the whole")
}

pub(crate) fn split_by_lengths<T>(
    mut items: &mut [T],
    lengths: impl Iterator<Item = usize>,
) -> impl Iterator<Item = &mut [T]> {
    lengths.map(move |len| take_front(&mut items, len))
}

/// The parts between rising cuts, the first of which is 0.
pub(super) fn split<T>(items: &mut [T], cuts: impl IntoIterator<Item = usize>) -> impl Iterator<Item = &mut [T]> {
    let mut done = 0;
    split_by_lengths(items, cuts.into_iter().skip(1).map(move |cut| cut - std::mem::replace(&mut done, cut)))
}
