use super::*;
use crate::testing::{collect, on_ranks};

#[test]
fn columns_are_read_as_people_save_them() {
    let variants = [
        "x,y\n0,0.5\n-1.25,2e3\n",
        "0,0.5\n-1.25,2e3",
        "\u{feff}x,y\r\n0,0.5\r\n\r\n-1.25,2000\r\n,\r\n",
        "\"x, in m\",\"y\"\n\"0\",\"0.5\"\n\"-1.25\",\"2000\"\n",
        "x , y\n 0 , .5,\n-1.25 , 2D3,\n",
        "Nodes of the mesh\n\nx;y\nm;m\n0;0,5\n-1,25;2000\n",
        "0;0.5\n-1.25;2000\n",
        "x y\ty z\n0\t0,5\n-1,25\t2000\n",
        "x     y\n0     0.5\n-1.25 2000\n",
        "# x,y\n0,0.5\n% more\n-1.25,2000\n",
        ",x,y\n0,0,0.5\n1,-1.25,2000\n",
        ",0,1\n0,0,0.5\n1,-1.25,2000\n",
        "\"\",\"x\",\"y\"\n\"1\",0,0.5\n\"2\",-1.25,2000\n",
    ];
    for text in variants {
        let utf16 = "\u{feff}".encode_utf16().chain(text.trim_start_matches('\u{feff}').encode_utf16());
        for bytes in [text.into(), gzipped(text), utf16.flat_map(u16::to_le_bytes).collect()] {
            assert_eq!(vectors::<f64>(bytes).unwrap(), [[0.0, -1.25], [0.5, 2000.0]], "{text:?}");
        }
    }
    assert_eq!(vectors::<f64>(b"load in \xb5N\n4\n5\n").unwrap(), [[4.0, 5.0]]);
    assert_eq!(vectors::<f64>("x,y\n1,5\n2,5\n").unwrap(), [[1.0, 2.0], [5.0, 5.0]]);
    assert_eq!(vectors::<f64>("1,5,0\n2,5,1\n").unwrap(), [[1.0, 2.0], [5.0, 5.0], [0.0, 1.0]]);
}

#[test]
fn doubts_and_faults_name_the_line() {
    let cases = [
        ("1,5\n2,25\n", "line 1", "decimal comma"),
        ("1,234.5\n12,000\n", "line 1", "thousands"),
        ("load\n1\n2,5\n", "line 3", "decimal comma"),
        ("x;y\n1;1.500\n", "line 2", "thousands"),
        ("x\ty\n1\t1,500\n", "line 2", "thousands"),
        ("x;y\n0,5;1\n1.500;2\n", "line 3", "another decimal mark"),
        ("x,y\r\n\r\n1,2\r\n\r\n3\r\n", "line 5", "missing"),
        ("x,y\n,2\n1,2\n", "line 2", "column 1 is empty"),
        ("x,y\n1,2\n3,nan\n", "line 3", "not finite"),
        ("x,y\n#DIV/0!,2\n1,2\n", "line 2", "formula"),
        ("N/A\n1\n", "line 1", "not a number"),
        ("load\nabout 4\n1\n", "line 2", "not a number"),
        ("−4\n1\n", "line 1", "typographic minus"),
        ("Node ID,load\n1,4\n2,5\n", "line 1", "may number the rows"),
        (",load\n7,4\n2,5\n", "line 1", "has no name"),
        ("re,im\n1,2\n", "line 1", "complex"),
    ];
    for (text, line, cause) in cases {
        assert_refused(vectors::<f64>(text), &[&format!("{line}:"), cause]);
    }
    assert_refused(vectors::<f64>("\"x,y\n1,2\n"), &["quotation mark"]);
    assert_refused(vectors::<f32>("x\n1e39\n"), &["row 1", "single precision"]);
    assert_refused(matrix::<f64>("a,b\n1,2\n3,4\n"), &["banner is missing"]);
}

#[test]
fn ranks_get_their_own_rows() {
    let text: String = (0..50).map(|row| format!("{row}.5,-{row}\n")).collect();
    on_ranks(|context| {
        let layout = Layout::even(context.communicator(), 50, 1).unwrap();
        let columns = open(context, &text).unwrap().read_vectors::<f64>(&layout).unwrap();
        assert!(collect(&columns[0]).into_iter().eq((0..50).map(|row| f64::from(row) + 0.5)));
        assert!(collect(&columns[1]).into_iter().eq((0..50).map(|row| f64::from(-row))));
        assert_refused(open(context, text.replace("-49", "?")), &["line 50", "column 2"]);
    });
}
