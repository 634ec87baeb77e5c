FUNCTION scalar scaled(scalar a, double factor) { return from_parts(re(a) * factor, im(a) * factor); }
FUNCTION double squared(scalar a) { return re(a) * re(a) + im(a) * im(a); }

