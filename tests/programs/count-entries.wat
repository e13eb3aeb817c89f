;; A WASI preview 2 command that lists its working directory. It fails on an error, and unless it
;; finds COUNT entries. The tests put a number in its place.
(component $command
  (import "wasi:filesystem/types@0.2.0" (instance $types
    (export "descriptor" (type $descriptor (sub resource)))
    (export "directory-entry-stream" (type $stream (sub resource)))
    (type $kind' (enum "unknown" "block-device" "character-device" "directory" "fifo" "symbolic-link"
      "regular-file" "socket"))
    (export "descriptor-type" (type $kind (eq $kind')))
    (type $entry' (record (field "type" $kind) (field "name" string)))
    (export "directory-entry" (type $entry (eq $entry')))
    (type $error' (enum "access" "would-block" "already" "bad-descriptor" "busy" "deadlock" "quota" "exist"
      "file-too-large" "illegal-byte-sequence" "in-progress" "interrupted" "invalid" "io" "is-directory" "loop"
      "too-many-links" "message-size" "name-too-long" "no-device" "no-entry" "no-lock" "insufficient-memory"
      "insufficient-space" "not-directory" "not-empty" "not-recoverable" "unsupported" "no-tty" "no-such-device"
      "overflow" "not-permitted" "pipe" "read-only" "invalid-seek" "text-file-busy" "cross-device"))
    (export "error-code" (type $error (eq $error')))
    (export "[method]descriptor.read-directory" (func
      (param "self" (borrow $descriptor)) (result (result (own $stream) (error $error)))))
    (export "[method]directory-entry-stream.read-directory-entry" (func
      (param "self" (borrow $stream)) (result (result (option $entry) (error $error)))))))
  (alias export $types "descriptor" (type $descriptor))
  (import "wasi:filesystem/preopens@0.2.0" (instance $preopens
    (alias outer $command $descriptor (type $outer))
    (export "descriptor" (type $own (eq $outer)))
    (export "get-directories" (func (result (list (tuple (own $own) string)))))))

  (core module $heap
    (memory (export "memory") 1)
    (global $next (mut i32) (i32.const 4096))
    (func (export "realloc") (param i32 i32 i32 i32) (result i32)
      (global.set $next (i32.add (global.get $next) (i32.const 1024)))
      (global.get $next)))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $directories (canon lower (func $preopens "get-directories") (memory $memory) (realloc $realloc)))
  (core func $list (canon lower (func $types "[method]descriptor.read-directory") (memory $memory)))
  (core func $next (canon lower (func $types "[method]directory-entry-stream.read-directory-entry")
    (memory $memory) (realloc $realloc)))

  (core module $code
    (import "host" "memory" (memory 1))
    (import "host" "directories" (func $directories (param i32)))
    (import "host" "list" (func $list (param i32 i32)))
    (import "host" "next" (func $next (param i32 i32)))
    (func (export "run") (result i32) (local $count i32)
      (call $directories (i32.const 0))
      (call $list (i32.load (i32.load (i32.const 0))) (i32.const 16))
      (loop $entries
        (call $next (i32.load (i32.const 20)) (i32.const 32))
        ;; Byte 32 tells of an error, and byte 36 of an entry.
        (if (i32.load8_u (i32.const 32)) (then (return (i32.const 1))))
        (local.set $count (i32.add (local.get $count) (i32.load8_u (i32.const 36))))
        (br_if $entries (i32.load8_u (i32.const 36))))
      (i32.ne (local.get $count) (i32.const COUNT))))
  (core instance $main (instantiate $code (with "host" (instance
    (export "memory" (memory $memory)) (export "directories" (func $directories))
    (export "list" (func $list)) (export "next" (func $next))))))
  (func $run (result (result)) (canon lift (core func $main "run")))
  (instance $exports (export "run" (func $run)))
  (export "wasi:cli/run@0.2.0" (instance $exports)))
