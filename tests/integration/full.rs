//! The heaviest tests, which only `tests/run --full` runs.

use std::io::ErrorKind;
use std::net::TcpListener;

use crate::lab::Lab;

#[test]
#[ignore = "builds and compiles CPython, which takes minutes"]
fn the_python_runner_is_a_whole_preview_2_guest() {
    let lab = Lab::up("[wasi]\nmax_compile_time = '30m'");
    lab.sh("$GUESTS/python/build").ok();
    lab.write("helper.py", "VALUE = 6 * 7\n");
    let script = "import helper, json, os, sys, time\ntime.sleep(0.01)\n\
        json.dump([helper.VALUE, sys.argv[1:], os.environ['COLOUR'], input()], open('result.json', 'w'))\nsys.exit(200)\n";
    lab.write("main.py", script);
    assert_eq!(lab.sh("echo typed | COLOUR=red srun python.wasm main.py 'a b'").code, Some(200));
    assert_eq!(lab.read("result.json"), r#"[42, ["a b"], "red", "typed"]"#);
    let draw = || lab.sh("srun python.wasm -c 'import random; print(random.random())'").ok();
    assert_ne!(draw(), draw());
    assert_eq!(lab.complete("--mem=200M python.wasm -c 'bytearray(500 << 20)'").0["state"], "OUT_OF_MEMORY");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect = format!("srun python.wasm -c 'import socket; socket.socket().connect((\"127.0.0.1\", {port}))'");
    assert!(lab.sh(&connect).refused().contains("PermissionError"));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
