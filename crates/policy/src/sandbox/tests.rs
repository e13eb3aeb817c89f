//! Tests what is refused at submission, and how launches and compile lines are translated. The
//! integration tests compare the results of scripts with bash's.

use turno_model::bytes::ByteString;

use super::*;

/// Returns the cause for which a script with this third line is refused.
fn refusal(line: &str) -> Option<String> {
    let error = read(format!("#!/bin/bash\necho fine\n{line}\n").as_bytes(), 0).err()?;
    Some(format!("line {}: {}", error.line, error.cause))
}

fn words(line: &str) -> Vec<ByteString> {
    line.split(' ').map(ByteString::from).collect()
}

fn joined(words: &[ByteString]) -> String {
    let words: Vec<_> = words.iter().map(ByteString::to_string).collect();
    words.join(" ")
}

#[test]
fn anything_more_is_refused_with_its_line() {
    let lines = [
        "touch a",
        "/bin/sh -c id",
        "make",
        "./build.sh",
        "srun hostname",
        "mpiexec -np 2 python3",
        "mpirun --map-by ppr:2:socket ./a",
        "mpirun -np",
        "srun --local a.wasm",
        "srun -n 2",
        "echo $(id)",
        "echo \"`id`\"",
        "echo ${A:-$(id)}",
        "echo a | sh",
        "echo a; id",
        "echo a && id",
        "/usr/bin/time -p id",
        "/usr/bin/time -v ./a",
        "for a in b; do\n  id\ndone",
        "if true; then echo; else id; fi",
        "srun a.wasm &",
        "source ~/.bashrc",
        "f() { echo; }",
        "case $a in",
        "IFS=,",
        "echo ${A/b/c}",
        "echo $!",
        "echo $'a'",
        "[[ a =~ b ]]",
        "srun a.wasm <<END",
        "srun a.wasm <(id)",
        "echo 12>b",
        "echo >",
        "echo 'open",
        "for a in b; do echo",
        "if true; then fi",
        "done",
        "echo a)",
        "echo a &&",
        "set -o posix",
        "rm -r a",
        "chmod 600 a",
        "env A=1 id",
        "env -i ./a",
        "date -d yesterday",
        "module spider",
        "turno cancel 1",
        "gcc a.c -o",
        "gcc -fplugin=$X a.c",
    ];
    let causes = lines.map(|line| format!("{line:?}  =>  {}", refusal(line).expect(line)));
    insta::assert_snapshot!(causes.join("\n"));
    assert!(
        read(b"#!/usr/bin/python3\n", 2)
            .is_err_and(|error| error.to_string().starts_with("line 3: the interpreter"))
    );
}

#[test]
fn what_only_the_node_knows_passes() {
    for line in [
        "$CC $CFLAGS -O$level -std=$S -f$feature -DN=$n -I$dir *.c -o $name",
        "gcc $CFLAGS -O$level -std=$S -f$feature -DN=$n -I$dir *.c -o $name",
        "mpirun -np $n ./$program",
        "srun -n $ARGUMENTS",
        "prun hello",
        "env A=$a $program",
        "set $FLAGS",
    ] {
        assert_eq!(refusal(line), None, "{line}");
    }
}

#[test]
fn no_compiler_option_names_other_code_or_a_file_of_options() {
    let options = "-fplugin=a.so -fpass-plugin=a.so -B. -fuse-ld=./a --ld-path=a -Xclang -Xlinker \
        -Xpreprocessor -mllvm -Wl,--plugin=a -Wl,-Map=a -Wl,-z,a -Wl,@a -Wl,-rpath,@a -Wp,-MD,a -Wp,-load,a -Wa,-a \
        @a -I@a -D@a sub/@a.c --config=a -specs=a -wrapper --sysroot=/ -resource-dir=a --target=x86_64 \
        -MD -MF -save-temps -fprofile-use=a -fopenmp=a -fsanitize-ignorelist=a -fmodules -cc1 \
        -include-pch -ivfsoverlay -march=@a -std=../a -xassembler - --";
    for option in options.split(' ') {
        let cause = refusal(&format!("mpicc a.c {option}")).expect(option);
        assert!(cause.starts_with("line 3: mpicc cannot take "), "{cause}");
    }
}

#[test]
fn a_compile_line_becomes_one_run_for_each_result() {
    let runs = |line: &str| {
        let words = words(line);
        let Ok(Some(Action::Compile(compilation))) = Action::of(&words) else {
            panic!("{line} is no compile line");
        };
        let mut described = vec![compilation.language.verb().to_owned()];
        for run in compilation.runs() {
            let output = run.output.unwrap_or_default();
            described.push(format!("{} > {output}", joined(&run.arguments)));
        }
        described.join("; ")
    };
    assert_eq!(
        runs("mpicc -O3 -Wall -o a -I inc a.c b.c -l m"),
        "cc; -O3 -Wall -Iinc a.c b.c -lm > a"
    );
    assert_eq!(runs("turno c++ a.cc"), "c++; a.cc > a.out");
    assert_eq!(
        runs("/usr/bin/g++ -c src/a.x.cc -g b.cc"),
        "c++; -c src/a.x.cc -g > a.x.o; -c -g b.cc > b.o"
    );
    assert_eq!(runs("cc -E a.c"), "cc; -E a.c > ");
    assert_eq!(runs("gcc --version"), "cc; --version > ");
}

#[test]
fn mpirun_becomes_srun() {
    let srun = |line: &str| {
        let words = words(line);
        let Ok(Some(Action::Launch(launch))) = Action::of(&words) else {
            panic!("{line} is no launch");
        };
        joined(&[launch.exported, launch.srun_arguments].concat())
    };
    assert_eq!(srun("./a -np 2"), "--ntasks=1 --nodes=1 -- ./a -np 2");
    assert_eq!(srun("mpirun -np 4 a.out -np 2"), "--ntasks=4 a.out -np 2");
    assert_eq!(
        srun("mpirun --mca btl ^openib --bind-to none --oversubscribe --mount /d -n 2 a"),
        "--overcommit --mount=/d --ntasks=2 a"
    );
    assert_eq!(
        srun("mpiexec -x A=1 -genv B 2 --map-by ppr:2:node:PE=4 a"),
        "A=1 B=2 --ntasks-per-node=2 --cpus-per-task=4 a"
    );
}

#[test]
fn nesting_and_length_are_limited() {
    for opening in ["( ", "{ ", "echo $(", "echo ${a:-", "echo $((", "if "] {
        let cause = refusal(&opening.repeat(100_000));
        assert_eq!(cause, Some(format!("line 3: {}", Unsupported::TooDeep)));
    }
    let cause = refusal(&format!("[[ {}", "! ( ".repeat(100_000)));
    assert_eq!(cause, Some(format!("line 3: {}", Unsupported::TooDeep)));
    let cause = refusal(&":;".repeat(ELEMENTS_MAX));
    assert_eq!(cause, Some(format!("line 3: {}", Unsupported::TooLong)));
}

proptest::proptest! {
    #[test]
    fn no_script_causes_a_panic(
        script in "#!/bin/sh\n(srun |mpirun |gcc |echo |for |in |do |done|if |then |fi|a|\\[\\[ |[-12 \n'\"`\\\\<>${}()\\[\\]&|;:=#%!é~]){0,40}"
    ) {
        _ = read(script.as_bytes(), 0);
    }
}
