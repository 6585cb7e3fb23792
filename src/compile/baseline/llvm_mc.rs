//! LLVM's assembler, for the tests of each CPU's encodings.

use std::io::Write;
use std::process::{Command, Stdio};

pub fn run(triple: &str, options: &[&str], input: String) -> String {
    let mut command = Command::new("llvm-mc-22");
    command
        .arg(format!("-triple={triple}"))
        .args(options)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().expect("llvm-mc-22 is installed");
    let mut pipe = child.stdin.take().unwrap();
    let writer = std::thread::spawn(move || pipe.write_all(input.as_bytes()));
    let output = child.wait_with_output().unwrap();
    writer.join().unwrap().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{:.2000}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
