//! Graph files, clean, untidy and broken.

use crate::command::Home;
use crate::contents::gzip;

/// The counts, and the coloring's file.
#[track_caller]
fn read(options: &str, contents: impl AsRef<[u8]>) -> ([u64; 2], String) {
    let home = Home::new();
    home.write("in", contents);
    let entry = home.run(&format!("color in --json -o out{options}")).json(0)["result"][0].clone();
    let counts = ["vertices", "edges"].map(|key| entry[key].as_u64().unwrap());
    (counts, std::fs::read_to_string(home.path("out")).unwrap())
}

const CLEAN: &str = "p edge 4 4\ne 1 2\ne 2 3\ne 1 3\ne 3 4\n";
const BINARY: &[u8] = b"15\nc x\np edge 4 4\n\x00\x80\xc0\x20";

#[test]
fn every_spelling_of_one_graph_gives_one_result() {
    let expected = read("", CLEAN);
    assert_eq!(expected.0, [4, 4]);
    for text in [
        "\u{feff}c a graph\r\np  col 4  8\r\ne 1 2\r\n\r\ne 2  3\r\nE 1 3 \r\ne\t3\t4",
        "p band 4 6\rn 1 7\re 1 2 5\re 2 1 5\re 2 3 1\re 1 3 1\re 3 4 2\re 4 4 1\r\x1a",
        "# SNAP\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n1\t3\n3\t4\n",
        "1 2 {}\n2 3 {'weight': 1, 'a': 2}\n1 3 {}\n3 4 {} # last\n",
        "1 2 0,5\n2 3 1,5\n1 3 2,5\n3 4 1,5\n",
        "My graph, January\n\nSource;Target;Kind\n1;2;a b\n;;\n2;3;\n1;3;c\n3;4;d\n",
        ",a,b\n0,1,2\n1,2,3\n2,1,3\n3,3,4\n",
        "Source Node,Target Node\n1,2\n2,3\nSource Node,Target Node\n1,3\n3,4\n",
        ",weight,to,from\n0,9,1,2\n1,9,2,3\n2,9,1,3\n3,9,3,4\n",
        "\"left\",\"right\"\n\"1\",\"2\"\n2, 3\n1,3\n3,4\n",
        "%%MatrixMarket matrix coordinate real symmetric\n% c\n4 4 5\n2 1 .5\n3 2 1\n3 1 1\n4 3 1\n4 4 1\n",
        "%%MatrixMarket matrix coordinate pattern general\n4 4 5\n1 2\n2 1\n3 2\n1 3\n4 3\n",
        "%%MatrixMarket matrix array real symmetric\n4 4\n0\n1\n2\n0\n0\n1\n0\n0\n3\n0\n",
    ] {
        assert_eq!(read("", text), expected, "{text}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, gzip(CLEAN.as_bytes()), BINARY.into(), gzip(BINARY)] {
        assert_eq!(read("", bytes), expected);
    }
}

#[test]
fn a_label_is_one_vertex_however_its_accents_are_encoded() {
    let (joined, apart) = ("Zo\u{eb}", "Zoe\u{308}");
    for (first, second) in [(joined, apart), (apart, joined)] {
        let graph = format!("Al,{first}\n{second},Bo\nAl,Bo\n");
        let home = Home::new();
        home.write("graph", &graph);
        home.write("fixed", format!("{second} 3\n"));
        let coloring = home.run("color graph --fixed fixed -o -").stdout;
        assert!(coloring.lines().any(|line| line == format!("{first} 3")), "{coloring}");
        assert_eq!(read("", graph).0, [3, 3]);
    }
}

#[test]
fn a_first_edge_that_looks_like_a_comment_is_not_dropped_in_silence() {
    let home = Home::new();
    home.write("tags", "source,target\n#a,b\nb,c\n");
    home.run("color tags").fails(0, "skipped line 2, which could be a comment or an edge");
    assert_eq!(read("", "source,target\n\"#a\",b\nb,c\n").0, [3, 2]);
}

#[test]
fn labels_are_kept_and_a_coloring_can_be_fixed_in_them() {
    let text = "New York,São Paulo\nSão Paulo,007\n007,7\n\"a \"\"b\"\", c\",New York\n";
    let (counts, coloring) = read("", text);
    assert_eq!(counts, [5, 4]);
    assert_eq!(coloring, "7 1\n\"New York\" 2\n\"São Paulo\" 1\n007 2\n\"a \"\"b\"\", c\" 1\n");

    let home = Home::new();
    home.write("in", text);
    for (fixed, line) in [
        (&*coloring, "007 2"),
        ("Color,Vertex\n3,7\n4,New York\n", "7 3\n"),
        ("vertex,color\nNew York,9\n007,4\n", "\"New York\" 9"),
    ] {
        home.write("fixed", fixed);
        home.run("color in --fixed fixed --json -o out").json(0);
        assert!(std::fs::read_to_string(home.path("out")).unwrap().contains(line));
    }
    home.run("color in --fixed fixed --colors 5")
        .fails(2, "vertex \"New York\" is not among the first 5");
    for (fixed, message) in [
        ("7 1\n007 1\n", "fixed:2: vertices \"7\" and \"007\" are neighbors"),
        ("7 1\nParis 2\n", "fixed:2: the graph has no vertex \"Paris\""),
        ("7 0\n", "fixed:1: colors are from 1"),
    ] {
        home.write("fixed", fixed);
        home.run("color in --fixed fixed").fails(2, message);
    }
}

#[test]
fn a_first_row_that_could_be_either_must_be_explained() {
    let text = "cat,dog\nant,bee\nbee,fly\n";
    assert_eq!(read(" --header", text).0, [3, 2]);
    assert_eq!(read(" --no-header", text).0, [5, 3]);
    assert_eq!(read("", "u v\nv w\n").0, [3, 2]);
}

#[test]
fn labels_that_look_alike_get_a_notice() {
    let home = Home::new();
    for (text, pair) in
        [("1.0 2\n2 3\n3 1\n", "\"1\" and \"1.0\""), ("Ann bo\nbo ann\n", "\"Ann\" and \"ann\"")]
    {
        home.write("in", text);
        home.run("color in").fails(0, &format!("{pair} are taken as different vertices"));
    }
}

#[test]
fn a_broken_file_names_the_line_and_the_cause() {
    let (home, zipped) = (Home::new(), gzip(CLEAN.as_bytes()));
    let cases: [(&[u8], &str); 21] = [
        (b"\xef\xbb\xbf15\nc x\np edge 4 4\n", "in: the preamble's length is"),
        (b"(0, 1)\n(1, 2)\n", "in:1: \"(0\" is a number with punctuation"),
        (b"5 4\n0 1\n1 2\n2 3\n3 4\n", "in:1: the first row could be an edge, or the counts"),
        (
            b"n,a,b\n0,5,6\n1,6,7\n2,7,5\n",
            "in:2: the first column could be vertices or row numbers",
        ),
        (
            b"p edge 4 4\ne 1 2\ne 2 3\ne 1 3\n",
            "in:4: the file is cut off: the header says 4 edges, and 3",
        ),
        (b"p edge 4 2\ne 1 2\ne 2", "in:3: the second vertex is missing"),
        (b"p edge 4 1\ne 0 2\n", "in:2: edge 0-2 names vertex 0"),
        (b"p edge 4000000000 1\n", "in:1: 4000000000 vertices are over the limit"),
        (b"c x\ne 1 2\n", "in:2: an edge comes before the `p edge"),
        (&BINARY[..BINARY.len() - 1], "in: the file is cut off in row 4 of 4"),
        (&zipped[..zipped.len() - 9], ": the file is cut off"),
        (b"", "the file has no edges"),
        (
            b"cat,dog\nant,bee\n",
            "in:1: the first row could be an edge or a header: say which with --header",
        ),
        (b"3 4\n1 2\n2 3\n1 3\n3 1\n", "in:1: the first row could be an edge, or the counts"),
        (b"0,1,1\n1,0,1\n1,1,0\n", "this could be a matrix"),
        (b"1 2\n2 3 4 5\n", "in:2: this row has 4 cells, and line 1 has 2"),
        (b"New York Boston\nBoston Los Angeles\n", "in:1: \"Boston\" follows the two vertices"),
        (b"1,2\n3,\n", "in:2: an edge needs two vertices"),
        (b"from,to\ncaf\xe9,caf\xe8\n", "in:2: \"caf\u{fffd}\" is not UTF-8"),
        (
            b"%%MatrixMarket matrix coordinate pattern general\n3 4 0\n",
            "in:2: the matrix is 3 by 4",
        ),
        (
            b"%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n",
            "in:3: the file is cut off",
        ),
    ];
    for (bytes, message) in cases {
        home.write("in", bytes);
        home.run("color in").fails(2, message);
    }
}

#[test]
fn a_file_that_ends_within_a_character_is_read_or_refused() {
    let home = Home::new();
    // Whether the decoder splits its last character depends on the file's length.
    for padding in 0..40 {
        let start = format!("{CLEAN}c {}", "x".repeat(padding));
        home.write("in", [start.as_bytes(), b"\xc4"].concat());
        assert_eq!(home.run("color in --json").json(0)["result"][0]["edges"], 4);
    }
    home.write("in", b"\0\0\0\n\0c \xc4");
    home.run("color in").fails(2, "in:1: ");
}

#[test]
fn lines_are_counted_alike_whatever_ends_them_and_wherever_a_block_does() {
    let home = Home::new();
    for ending in ["\n", "\r", "\r\n", "\r\r\n"] {
        for shift in 0..3 {
            let comment = format!("c {}", "x".repeat((1 << 18) - 13 - ending.len() - shift));
            home.write("in", ["p edge 4 1", &comment, "", "e 1 5", ""].join(ending));
            home.run("color in").fails(2, "in:4: edge 1-5");
        }
    }
}

#[test]
fn a_byte_order_mark_that_joined_files_keep_makes_no_vertex() {
    assert_eq!(read("", "\u{feff}1,2\n2,3\n\u{feff}1,3\n3,4\n"), read("", CLEAN));
    // Within a line it is part of a label, which must not lose it at the start of a coloring.
    assert!(read(" --no-header", "7,\u{feff}a\n").1.contains("\"\u{feff}a\" "));
}
