//! The extensions of x86-64 that code may use.

/// A set of them. The empty one is the base instruction set, with SSE2.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Features(u64);

#[allow(dead_code)]
impl Features {
    pub const SSE3: Features = Features(1);
    pub const SSSE3: Features = Features(1 << 1);
    pub const SSE41: Features = Features(1 << 2);
    pub const SSE42: Features = Features(1 << 3);
    pub const POPCNT: Features = Features(1 << 4);
    pub const AVX: Features = Features(1 << 5);
    pub const AVX2: Features = Features(1 << 6);
    pub const FMA: Features = Features(1 << 7);
    pub const F16C: Features = Features(1 << 8);
    pub const BMI: Features = Features(1 << 9);
    pub const BMI2: Features = Features(1 << 10);
    pub const LZCNT: Features = Features(1 << 11);

    /// Whether it has all of these.
    #[inline]
    pub fn has(self, wanted: Features) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}
