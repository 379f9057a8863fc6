//! `gpupool field eval`. The Python tests cover its file formats, and `gpupool field check`.

use serde_json::json;

use crate::command::{Home, count};

fn home_with_values() -> Home {
    let home = Home::new();
    home.write("a.txt", "2\n3\n250\n");
    home.write("b.json", r#"["5", 0, "0x10"]"#);
    home
}

#[test]
fn expressions_follow_the_usual_rules() {
    let home = home_with_values();
    for (expression, expected) in [
        ("a+b*a", "12\n3\n234\n"),
        ("a-b-a", "246\n0\n235\n"),
        ("-a^2+b", "1\n242\n15\n"),
        ("(a+b)**2", "49\n9\n225\n"),
        ("b/a*a^-1*square(a)", "5\n0\n16\n"),
        ("2^3*inverse(a)^(-1)+0x2*b^0", "18\n26\n245\n"),
    ] {
        let ran = home
            .run(&format!("field eval {expression} a=a.txt b=b.json --field 251 -o out --json"));
        assert_eq!(ran.json(0)["result"], json!({"elements": 3}));
        assert_eq!(std::fs::read_to_string(home.path("out")).unwrap(), expected, "{expression}");
    }
    for (expression, expected) in [("sum(a+b)", "25"), ("product(a+b)", "64"), ("dot(a,b)", "245")]
    {
        let ran = home.run(&format!("field eval {expression} a=a.txt b=b.json --field 251 --json"));
        assert_eq!(ran.json(0)["result"], json!({"value": expected}));
    }
}

#[test]
fn what_is_wrong_is_named_and_no_output_is_left() {
    let home = home_with_values();
    home.write("short.txt", "1\n");
    home.write("raw.bin", [255; 96]);
    for (arguments, message) in [
        ("a+ a=a.txt", "character 3: a name or a number must come next, and it ends"),
        ("(a a=a.txt", "\")\" must come next"),
        ("a^a a=a.txt", "a whole exponent"),
        ("a/sum(a) a=a.txt", "must enclose the whole expression"),
        ("sum(a)+1 a=a.txt", "must enclose the whole expression"),
        ("sqrt(a) a=a.txt", "\"sqrt\" is not a function"),
        (&format!("{}a a=a.txt", "(".repeat(9999)), "nested over 200 deep"),
        ("1+2", "no array"),
        ("a+c a=a.txt", "add c=FILE"),
        ("a a=a.txt b=b.json", "does not use \"b\""),
        ("a a=a.txt a=b.json", "given twice"),
        ("a+b a=a.txt b=short.txt", "short.txt: it has 1 values, and a.txt has 3"),
        ("a/b a=a.txt b=b.json", "index 1: zero has no inverse"),
        ("a a=a.txt --field 7", "a.txt:3: index 2: the value is not below"),
        ("a a=a.txt --field 9", "9 is not an odd prime"),
        ("a a=raw.bin", "--byte-order"),
        ("a+b a=a.txt b=raw.bin --byte-order big", "raw.bin: index 0: the value is not below"),
    ] {
        home.run(&format!("field eval {arguments} -o out.npy")).fails(2, message);
        assert!(!home.path("out.npy").exists() && !home.path("out.npy.partial").exists());
    }
    home.run("field eval a a=a.txt -o a.txt").fails(2, "would overwrite an input");
    home.run("field eval sum(a) a=a.txt -o out.npy").fails(2, "name a .txt file");
    home.run("field eval a a=a.txt").fails(2, "name the output");
}

#[test]
fn a_long_job_resumes_on_other_devices() {
    let home = Home::new();
    home.write("a.txt", (1..=40_000).map(|n| format!("{n}\n")).collect::<String>());
    let power = format!("a^0x{}", "e".repeat(64));
    let heavy = [&*power; 4].join("+");
    for job in [format!("{heavy} -o out.bin --byte-order big"), format!("sum({heavy})")] {
        let job = format!("field eval {job} a=a.txt --json");
        let output = || std::fs::read(home.path("out.bin")).unwrap();
        let (expected, file) = (home.run(&job).json(0), output());
        let job = format!("{job} --checkpoint saved");
        let _ = std::fs::remove_file(home.path("saved"));
        // Each try gets longer, until one has saved some of the work.
        let stopped =
            (1..).map(|n| home.run(&format!("{job} --devices cpu@1 --time-limit {}ms", 10 * n)));
        let saved =
            stopped.map(|ran| serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap());
        let saved = saved.map(|outcome| count(&outcome["run"]["units"])).find(|&units| units > 0);
        let resumed = home.run(&format!("{job} --devices cpu@1,cpu@1")).json(0);
        assert_eq!(Some(count(&resumed["run"]["resumed_units"])), saved);
        assert!(resumed["result"] == expected["result"] && output() == file);
    }
}

#[test]
fn opens_a_checkpoint_of_format_1() {
    let home = home_with_values();
    home.write("job", include_bytes!("../v1/field.checkpoint"));
    let outcome =
        home.run("field eval sum(a^3/a+b) a=a.txt b=b.json --checkpoint job --json").json(0);
    assert_eq!(outcome["run"]["resumed_units"], "3");
    assert_eq!(outcome["result"]["value"], "62534");
}
