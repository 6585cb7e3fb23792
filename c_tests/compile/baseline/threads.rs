//! A C `main` that shares work between threads with channels, locks and atomics, and prints what they find.
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Barrier, Condvar, Mutex, OnceLock, RwLock, mpsc};
use std::{panic, thread};

fn collatz(start: u64) -> usize {
    std::iter::successors(Some(start), |&n| (n != 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 })).count()
}

fn channels() {
    let (sender, receiver) = mpsc::sync_channel(4);
    for worker in 0..4 {
        let sender = sender.clone();
        thread::spawn(move || (1 + worker..1000).step_by(4).try_for_each(|n| sender.send((collatz(n), n))));
    }
    drop(sender);
    let mut longest: BinaryHeap<_> = receiver.iter().collect();
    println!("longest: {:?}", [longest.pop(), longest.pop()]);
}

fn locks() {
    static TEXT: OnceLock<String> = OnceLock::new();
    let (counts, total, barrier) = (Mutex::new(HashMap::new()), AtomicU64::new(0), Barrier::new(3));
    let lengths = RwLock::new(Vec::new());
    thread::scope(|scope| {
        for worker in 0..3 {
            let (counts, total, barrier, lengths) = (&counts, &total, &barrier, &lengths);
            scope.spawn(move || {
                let text = TEXT.get_or_init(|| "the cät and the dog and the bird ".repeat(50));
                for word in text.split_whitespace().skip(worker).step_by(3) {
                    *counts.lock().unwrap().entry(word.to_uppercase()).or_insert(0u32) += 1;
                    total.fetch_add(word.chars().map(u64::from).sum(), Ordering::Relaxed);
                }
                barrier.wait();
                lengths.write().unwrap().push(counts.lock().unwrap().len());
            });
        }
    });
    let sorted: BTreeMap<_, _> = counts.into_inner().unwrap().into_iter().collect();
    println!("{sorted:?} {total:?} {:?}", lengths.read().unwrap());
}

fn waiting() {
    let shared = Arc::new((AtomicBool::new(false), Mutex::new(None), Condvar::new()));
    let theirs = Arc::clone(&shared);
    let worker = thread::spawn(move || {
        let (started, answer, changed) = &*theirs;
        while !started.load(Ordering::Acquire) {
            spin_loop();
        }
        *answer.lock().unwrap() = (1..=black_box(30u128)).try_fold(1u128, u128::checked_mul);
        changed.notify_one();
    });
    let (started, answer, changed) = &*shared;
    started.store(true, Ordering::Release);
    let factorial = changed.wait_while(answer.lock().unwrap(), |it| it.is_none()).unwrap().unwrap();
    worker.join().unwrap();
    println!("{factorial} {:.4e} {}", factorial as f64, (factorial as f32).sqrt() as u64 % 1000);
}

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        println!("unwound through a guard: {}", thread::panicking());
    }
}

fn panics() {
    panic::set_hook(Box::new(|_| ()));
    let mut values: Vec<i32> = (0..200).map(|n| n * 7919 % 201).collect();
    values.sort_unstable_by_key(|value| (value % 10, -value));
    println!("{:?}", &values[..8]);
    let worker = thread::spawn(move || {
        let _guard = Guard;
        values[black_box(200)]
    });
    println!("{}", worker.join().unwrap_err().downcast::<String>().unwrap());
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    for part in [channels, locks, waiting, panics] {
        part();
    }
    0
}
