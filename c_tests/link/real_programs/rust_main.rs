//! A C `main` that catches a panic and keeps a thread-local with a destructor.
use std::cell::RefCell;
use std::collections::HashMap;
use std::{panic, thread};

struct Noisy(String);

impl Drop for Noisy {
    fn drop(&mut self) {
        println!("dropped {}", self.0);
    }
}

thread_local!(static NAME: RefCell<Noisy> = RefCell::new(Noisy("thread".into())));

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    println!("{:?}", std::env::args().skip(1).collect::<Vec<_>>());
    NAME.with_borrow_mut(|name| name.0 = "main".into());
    thread::spawn(|| NAME.with_borrow_mut(|name| name.0 += " two")).join().unwrap();

    let squares: HashMap<u32, u32> = (0..10).map(|n| (n, n * n)).collect();
    let caught = panic::catch_unwind(|| {
        let _guard = Noisy("guard".into());
        panic!("at {}", squares[&7]);
    });
    println!("caught {}", caught.unwrap_err().downcast::<String>().unwrap());
    0
}
