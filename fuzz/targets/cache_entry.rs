//! Whatever happens to a cache's files, a hit is the object that was put.

#![no_main]

use std::sync::Arc;

use jitney::compile::cache::{Cache, Folder, Key};
use libfuzzer_sys::arbitrary::{self, Arbitrary};

#[derive(Arbitrary, Debug)]
enum Step {
    Put(u8),
    Change { file: u8, at: u8, bits: u8 },
    Truncate { file: u8, size: u8 },
    Replace { file: u8, content: Vec<u8> },
    Copy { file: u8, from: u8 },
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let path = std::env::temp_dir().join(format!("jitney-fuzz-{}", std::process::id()));
    let cache = Cache::new(Arc::new(Folder::open(&path, 16 << 10).expect("a folder")));
    let (key, object) = (|number: u8| Key::foreign(&[number % 6], 1), |number: u8| vec![number % 6; 40]);
    for step in steps.into_iter().take(16) {
        let mut files = Vec::from_iter(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        files.sort();
        files.push(path.join("jitney-partial"));
        let file_of = |number: u8| &files[usize::from(number) % files.len()];
        let read = |number| std::fs::read(file_of(number)).unwrap_or_default();
        let write = |number, content: Vec<u8>| std::fs::write(file_of(number), content).expect("a writable file");
        match step {
            Step::Put(number) => cache.put(key(number), &object(number)),
            Step::Change { file, at, bits } => {
                let mut content = read(file);
                content.get_mut(usize::from(at)).into_iter().for_each(|byte| *byte ^= bits);
                write(file, content);
            }
            Step::Truncate { file, size } => write(file, read(file).into_iter().take(size.into()).collect()),
            Step::Replace { file, content } => write(file, content),
            Step::Copy { file, from } => write(file, read(from)),
        }
        assert!((0..6).all(|number| cache.get(key(number)).is_none_or(|found| found == object(number))));
    }
    std::fs::remove_dir_all(path).ok();
});
