use super::{bytes, joined, lossless};
use crate::{Codec, Framing, Type, decode, encode};
use imbrex_kit::{fields, python};
use std::fs;

/// Decodes each file that is named into `NAME.out`, and encodes `raw` with zfpy.
const SCRIPT: &str = "
import os, sys, zlib, blosc, numpy, zfpy
os.chdir(sys.argv[1])
for name in sys.argv[2:]:
    data = open(name, 'rb').read()
    if name.startswith('Blosc'):
        out = blosc.decompress(data)
    elif name.startswith('Hdf5'):
        out = numpy.frombuffer(zlib.decompress(data), 'u1').reshape(8, -1).T.tobytes()
    else:
        array = zfpy.decompress_numpy(data)
        assert array.shape == (5, 9, 67), array.shape
        out = array.tobytes()
    open(name + '.out', 'wb').write(out)
raw = numpy.fromfile('raw').reshape(5, 9, 67)
open('theirs', 'wb').write(zfpy.compress_numpy(raw, tolerance=1e-5))
";

#[test]
fn python_decodes_chunks_as_we_do() {
    let Some(python) = python::find("The codecs' check", &["blosc", "numpy", "zfpy"]) else {
        return;
    };
    let (folder, shape) = (tempfile::tempdir().unwrap(), [5, 9, 67]);
    let smooth = fields::smooth(45, 67, 1);
    let (mut odd, tiny) = (smooth.clone(), smooth.iter().map(|x| x * 1e-300).collect::<Vec<_>>());
    (odd[3], odd[900]) = (f64::NAN, f64::INFINITY);
    let narrow: Vec<f32> = smooth.iter().map(|&x| x as f32).collect();
    let zfp = |bound, element, raw| (Codec::Zfp { bound }, Framing::Zfp, element, raw);
    let mut cases = vec![
        zfp(1e-5, Type::F64, bytes(&smooth)),
        zfp(1e-5, Type::F64, bytes(&odd)),
        zfp(1e-305, Type::F64, bytes(&tiny)),
        zfp(1e-3, Type::F32, bytes(&narrow)),
        (Codec::ZLIB, Framing::Hdf5, Type::F64, bytes(&smooth)),
    ];
    let blosc = |codec| (codec, Framing::Blosc, Type::F64, bytes(&smooth));
    cases.extend(lossless().chain([Codec::None]).map(blosc));

    let (mut arguments, mut expected) = (vec![folder.path().display().to_string()], Vec::new());
    for (index, (codec, framing, element, raw)) in cases.into_iter().enumerate() {
        let mut ours = vec![0; raw.len()];
        let stored = joined(&encode(codec, framing, element, &shape, raw).unwrap());
        decode(framing, element, &shape, &stored, &mut ours).unwrap();
        arguments.push(format!("{framing:?}{index}"));
        fs::write(folder.path().join(&arguments[index + 1]), stored).unwrap();
        expected.push(ours);
    }
    fs::write(folder.path().join("raw"), &*bytes(&smooth)).unwrap();
    python.run_text(SCRIPT, &arguments).unwrap();
    let read = |name: &str| fs::read(folder.path().join(name)).unwrap();
    for (name, ours) in arguments[1..].iter().zip(expected) {
        assert!(read(&format!("{name}.out")) == ours, "{name}");
    }
    assert!(read("theirs") == read("Zfp0"));
}
