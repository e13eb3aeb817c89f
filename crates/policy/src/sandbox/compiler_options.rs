//! The options that a compile line may have, apart from those that name files.
//!
//! None of these makes the compiler load a plugin, run another program, or open a file.

use super::{UNKNOWN_VALUE, is_listed};

/// The options without a value.
const FLAGS: &str = "-pthread -pthreads -static -static-libgcc -static-libstdc++ -s -w -pedantic \
    -pedantic-errors -ansi -pipe -rdynamic -pie -no-pie -P -v --version -dumpversion \
    -O -O0 -O1 -O2 -O3 -O4 -Os -Oz -Og -Ofast \
    -g -g0 -g1 -g2 -g3 -ggdb -ggdb1 -ggdb2 -ggdb3 -gdwarf-4 -gdwarf-5 -gline-tables-only \
    -m64 -msimd128 -mfma -mbmi -mbmi2 -mpopcnt -fopenmp=libomp -fopenmp=libgomp \
    -stdlib=libc++ -stdlib=libstdc++";

/// The options `-fNAME` and `-fno-NAME`.
const FEATURES: &str = "openmp openmp-simd fast-math finite-math-only math-errno associative-math \
    reciprocal-math signed-zeros trapping-math rounding-math unsafe-math-optimizations \
    unroll-loops unroll-all-loops peel-loops prefetch-loop-arrays tree-vectorize \
    tree-loop-vectorize tree-slp-vectorize vectorize slp-vectorize inline inline-functions builtin \
    omit-frame-pointer strict-aliasing strict-overflow wrapv trapv lto PIC pic PIE pie common \
    exceptions rtti permissive signed-char unsigned-char stack-protector stack-protector-all \
    stack-protector-strong function-sections data-sections gnu89-inline diagnostics-color \
    color-diagnostics show-column opt-info opt-info-vec opt-info-vec-all opt-info-vec-missed \
    opt-info-vec-optimized";

/// The options that go on with a plain word or a number.
const PREFIXES: &str = "-std= --std= -march= -mtune= -mcpu= -mcmodel= -mfpmath= -mavx -mno-avx -msse \
    -mno-sse -mssse -mprefer-vector-width= -ffp-contract= -fmax-errors= -ferror-limit= \
    -fmessage-length= -fdiagnostics-color= -ftemplate-depth= -fconstexpr-depth= -fvisibility= \
    -ftree- -floop- -fipa- -fvect-cost-model= \
    -flto= -fsanitize= -Rpass= -Rpass-missed= -Rpass-analysis=";

/// What `-Wl,` may pass to the linker.
const LINKER_FLAGS: &str = "--as-needed --no-as-needed --gc-sections --no-gc-sections --start-group \
    --end-group --no-undefined --strip-all --strip-debug -s -O1 -O2 -O3";

/// Returns whether the option is allowed. If its end is not known yet, returns whether it could be.
pub fn is_allowed(option: &str) -> bool {
    if let Some((start, _)) = option.split_once(char::from(UNKNOWN_VALUE)) {
        return could_start_allowed(start);
    }
    if let Some(list) = option.strip_prefix("-Wl,") {
        return are_linker_options(list);
    }
    if let Some(list) = option.strip_prefix("-Wp,") {
        let is_macro =
            |item: &str| item.len() > 2 && ["-D", "-U"].iter().any(|it| item.starts_with(it));
        return list.split(',').all(is_macro);
    }
    if let Some(warning) = option.strip_prefix("-W") {
        return is_plain(warning) && !warning.contains(',');
    }

    let feature = option.strip_prefix("-fno-").or(option.strip_prefix("-f"));
    let mut prefixes = PREFIXES.split_whitespace();
    is_listed(FLAGS, option)
        || feature.is_some_and(|feature| is_listed(FEATURES, feature))
        || prefixes.any(|prefix| option.strip_prefix(prefix).is_some_and(is_plain))
}

fn could_start_allowed(start: &str) -> bool {
    let feature = start.strip_prefix("-fno-").or(start.strip_prefix("-f"));
    let has_start = |list: &str, start| list.split_whitespace().any(|it| it.starts_with(start));
    let mut prefixes = PREFIXES.split_whitespace();
    start.starts_with("-W")
        || has_start(FLAGS, start)
        || has_start(PREFIXES, start)
        || feature.is_some_and(|feature| has_start(FEATURES, feature))
        || prefixes.any(|prefix| start.starts_with(prefix))
}

fn are_linker_options(list: &str) -> bool {
    let mut items = list.split(',');
    while let Some(item) = items.next() {
        let is_allowed = match item {
            "-z" => {
                let size = items.next().and_then(|it| it.strip_prefix("stack-size="));
                size.is_some_and(|size| size.parse::<u64>().is_ok())
            }
            "-rpath" => items.next().is_some_and(|path| !path.starts_with('@')),
            _ => is_listed(LINKER_FLAGS, item) || item.starts_with("-rpath="),
        };
        if !is_allowed {
            return false;
        }
    }
    true
}

/// Returns whether the text is neither a path nor the name of a file of options.
fn is_plain(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+-_=.,".contains(&byte))
}
