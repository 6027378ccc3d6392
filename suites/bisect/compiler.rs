//! A compiler whose path and version never change: the host's, behind passes that edit the source.

/// Reads its passes from `bin/passes`. It keeps objects by their source, to spare the tests time.
pub const WRAPPER: &str = r#"
[ "$1" = --version ] && exec echo "wrapped 1.0"
passes=bin/passes
if [ -e bin/sometimes ]; then
    echo >> "$DESK/compiles"
    [ $((0x$(cksum < "$DESK/compiles" | sha256sum | cut -c 1-6) % 3)) = 0 ] || passes=/dev/null
fi
sed -f $passes "$1" > "$1.cpp"
object="$OBJECTS/bisect-$(sha256sum < "$1.cpp" | cut -c 1-32).so"
exec 9> "$object.lock"
flock 9
if [ ! -e "$object" ]; then
    c++ -std=c++17 -O1 -shared -fPIC -fno-strict-aliasing -fno-exceptions "$1.cpp" -o "$2" || exit
    cp "$2" "$object.new" && mv "$object.new" "$object"
fi
cp "$object" "$2"
"#;

pub const FLAG: &str = "--compiler 'sh bin/cc {src} {out}'";

/// The check that the miscompilation fails.
pub const TIES: &str = "argmax/ties/i32/looped";
/// The check that the unrelated failure fails.
pub const NANS: &str = "argmax/nans/f32/looped";

pub const MISCOMPILES: &str = "s/return a.index < b.index;/return a.index > b.index;/\n";
pub const UNRELATED: &str =
    "s/is_nan = mine != mine, meets_nan = theirs != theirs/is_nan = 0, meets_nan = 0/\n";
pub const CRASHES: &str = "s/u32 own_columns = /trap(); &/\n";
/// Breaks the same rule as [`MISCOMPILES`] on some of its cases.
pub const MISCOMPILES_SOME: &str =
    "s/return a.index < b.index;/return stage == WAVE ? a.index > b.index : a.index < b.index;/\n";
/// Breaks the same rule on few of those cases, but on the smallest.
pub const MISCOMPILES_FEW: &str =
    "s/if (row >= job.rows.length) return/if (row == 0 \\&\\& job.rows.length == 2) row = 1; &/\n";
