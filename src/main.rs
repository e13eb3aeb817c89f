fn main() -> std::process::ExitCode {
    turno::main()
}
