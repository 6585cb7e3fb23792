"""Renders a small synthesizer with libfaust, and prints some samples of each channel on a line."""

import ctypes as c

PROGRAM = b"""
    phase(hertz) = hertz / 48000 : (+ : \\(x).(x - floor(x))) ~ _;
    table = rdtable(4096, sin(((+(1) ~ _) - 1) * 6.283185307 / 4096), int(_ * 4096));
    noise = (+(12345) ~ *(1103515245)) / 2147483647.0;
    lowpass(pole) = *(1 - pole) : + ~ *(pole);
    pluck(period) = noise * ((+(1) ~ _) < period) : + ~ (@(period) : lowpass(0.3) * 0.995);
    echo(delay) = + ~ (@(delay) * hslider("feedback", 0.4, 0, 1, 0.01));
    organ = sum(i, 6, (phase(110 * (i + 1)) : table) / (i + 1));
    process = (organ : atan : echo(1234)), (sum(i, 4, pluck(97 + 31 * i)) : echo(777) : max(-1) : min(1));
"""
FRAMES, BLOCKS = 256, 4000

faust = c.CDLL("libfaust.so.2")
faust.createCDSPFactoryFromString.restype = faust.createCDSPInstance.restype = c.c_void_p

for name, options, sample in [
    ("scalar", [], c.c_float),
    ("vector", [b"-vec"], c.c_float),
    ("double", [b"-double"], c.c_double),
]:
    error, arguments = c.create_string_buffer(4096), (c.c_char_p * 2)(*options)
    factory = faust.createCDSPFactoryFromString(name.encode(), PROGRAM, len(options), arguments, b"", error, -1)
    assert factory, error.value
    instance = c.c_void_p(faust.createCDSPInstance(c.c_void_p(factory)))
    faust.initCDSPInstance(instance, 48000)
    channels = [(sample * FRAMES)() for _ in range(2)]
    outputs, kept = (c.c_void_p * 2)(*map(c.addressof, channels)), [[], []]
    for block in range(BLOCKS):
        faust.computeCDSPInstance(instance, FRAMES, None, outputs)
        if block < 20 or block % 100 == 0:
            for samples, channel in zip(kept, channels, strict=True):
                samples += channel[::64]
    for number, samples in enumerate(kept):
        print(f"{name}{number}", *samples)
    faust.deleteCDSPInstance(instance)
    faust.deleteCDSPFactory(c.c_void_p(factory))
