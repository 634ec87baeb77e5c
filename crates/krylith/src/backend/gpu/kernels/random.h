// The generator of base/random.rs.
FUNCTION u64 mix_bits(u64 z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ul;
    z = (z ^ z >> 27) * 0x94d049bb133111ebul;
    return z ^ z >> 31;
}

FUNCTION u64 hash(u64 seed, u64 index) { return mix_bits(mix_bits(seed) + (index + 1) * 0x9e3779b97f4a7c15ul); }

