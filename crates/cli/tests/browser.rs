//! The report's page in headless Chromium, driven over its DevTools pipe.

#![cfg(unix)]

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use common::{MS, Sample};
use serde_json::{Value, json};

const HOSTILE: &str = "</script><img src=x onerror=\"hit=1\"><!--'&amp;";

struct Browser {
    child: Child,
    replies: Receiver<Value>,
    /// What it has said unasked.
    events: Vec<Value>,
    session: Option<Value>,
    calls: u64,
}

impl Browser {
    fn start(profile: &Path) -> Option<Self> {
        let runs = |name: &&str| {
            Command::new(name).arg("--version").output().is_ok_and(|out| out.status.success())
        };
        let program = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(runs)?;
        // The browser reads its orders from descriptor 3, and answers on 4.
        let mut child = Command::new("sh")
            .args(["-c", "exec \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1", "sh", program])
            .args(["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe"])
            .args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"])
            .args(["--no-first-run", "--disable-dev-shm-usage", "--window-size=1280,1400"])
            .arg(format!("--user-data-dir={}", profile.display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, replies) = mpsc::channel();
        let answers = BufReader::new(child.stdout.take().unwrap()).split(0).map_while(Result::ok);
        std::thread::spawn(move || {
            answers
                .filter_map(|text| serde_json::from_slice(&text).ok())
                .try_for_each(|reply| sender.send(reply))
        });
        let mut browser = Self { child, replies, events: Vec::new(), session: None, calls: 0 };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let target = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        for domain in ["Page", "Runtime", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        Some(browser)
    }

    fn next(&mut self) -> Value {
        self.replies.recv_timeout(Duration::from_secs(120)).expect("the browser answers")
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut order = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            order["sessionId"] = session.clone();
        }
        self.child.stdin.as_ref().unwrap().write_all(format!("{order}\0").as_bytes()).unwrap();
        loop {
            let mut reply = self.next();
            if reply["id"] == self.calls {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
            self.events.push(reply);
        }
    }

    /// The value of `script`, once input that is on its way has been handled.
    fn eval(&mut self, script: &str) -> Value {
        let frame = "new Promise(requestAnimationFrame)";
        let expression = format!("{frame}.then(() => {frame}).then(() => {script})");
        let params = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        let mut reply = self.call("Runtime.evaluate", params);
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    fn text(&mut self, selector: &str) -> String {
        self.eval(&format!("document.querySelector('{selector}').textContent"))
            .as_str()
            .unwrap()
            .into()
    }

    fn open(&mut self, page: &Path, trace: &[u8]) {
        let file = page.with_extension("json");
        fs::write(&file, trace).unwrap();
        let mut report = Command::new(env!("CARGO_BIN_EXE_imbrex"));
        assert!(
            report
                .arg("report")
                .arg(file)
                .arg("--html")
                .arg(page)
                .output()
                .unwrap()
                .status
                .success()
        );
        self.events.clear();
        let loader =
            self.call("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        assert!(loader["errorText"].is_null(), "{loader}");
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            let event = self.next();
            self.events.push(event);
        }
    }

    /// Sends a mouse event at a share of the timeline's width, and a height in pixels.
    fn mouse(&mut self, along: f64, down: f64, mut event: Value) {
        let at = self.eval("(byId('timeline').scrollIntoView(), byId('timeline').getBoundingClientRect().toJSON())");
        let side = |name: &str| at[name].as_f64().unwrap();
        (event["x"], event["y"]) =
            (json!(side("x") + along * side("width")), json!(side("y") + down));
        self.call("Input.dispatchMouseEvent", event);
    }

    /// How many of a canvas's pixels have a strong colour, which axes and labels do not.
    fn coloured(&mut self, id: &str) -> u64 {
        let script = format!(
            "{{ const c = byId('{id}'), p = c.getContext('2d').getImageData(0, 0, c.width, c.height).data;
               return p.filter((red, at) => at % 4 == 0 && p[at + 3] > 200 && Math.abs(red - p[at + 2]) > 60).length; }}"
        );
        self.eval(&script).as_u64().unwrap()
    }

    /// Checks that the page asked for nothing but itself, and that nothing went wrong in it.
    fn check_quiet(&mut self) {
        assert_eq!(
            self.eval("[typeof hit, document.images.length, document.scripts.length]"),
            json!(["undefined", 0, 2])
        );
        let named = |method: &str| {
            self.events.iter().filter(|event| event["method"] == method).collect::<Vec<_>>()
        };
        assert_eq!(named("Network.requestWillBeSent").len(), 1);
        assert_eq!(named("Runtime.exceptionThrown"), [&Value::Null; 0]);
        assert!(
            named("Log.entryAdded").iter().all(|log| log["params"]["entry"]["level"] != "error"),
            "{:?}",
            named("Log.entryAdded")
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // With its pipe closed the browser leaves, and takes its other processes along.
        drop(self.child.stdin.take());
        while self.replies.recv_timeout(Duration::from_secs(10)).is_ok() {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn the_page_draws_zooms_and_keeps_names_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let page = |name: &str| folder.path().join(name);
    let Some(mut browser) = Browser::start(&page("profile")) else {
        let _ =
            writeln!(std::io::stderr(), "skipped: no chromium or google-chrome to open the page");
        return;
    };
    browser.open(&page("own.html"), &Sample::everything(HOSTILE).bytes());
    for plot in ["timeline", "injection", "matrix"] {
        assert!(browser.coloured(plot) > 500, "{plot} is blank");
    }
    assert_eq!(browser.text("h1"), HOSTILE);
    assert!(browser.text("table").contains(&format!("{HOSTILE}[")));

    // The second lane is the first core's, and its first task fills the first 16th of the run.
    browser.mouse(0.15, 60.0, json!({"type": "mouseMoved"}));
    assert_eq!(browser.text("#tip"), format!("{HOSTILE}\n{HOSTILE}[0, 0] step 0\n1 ms, from 0 ns"));

    let picture = "byId('timeline').toDataURL()";
    let (whole, before) = (browser.text("#range"), browser.eval(picture));
    assert_eq!(whole, "0 ms to 16 ms");
    let bursts = "byId('injection').toDataURL()";
    let all_bursts = browser.eval(bursts);
    browser.mouse(0.5, 60.0, json!({"type": "mouseWheel", "deltaX": 0, "deltaY": -500}));
    let zoomed = browser.text("#range");
    assert!(zoomed != whole && browser.eval(picture) != before);
    assert!(browser.eval(bursts) != all_bursts);
    for (kind, along) in [("mousePressed", 0.5), ("mouseMoved", 0.7), ("mouseReleased", 0.7)] {
        browser.mouse(along, 60.0, json!({"type": kind, "button": "left", "clickCount": 1}));
    }
    assert_ne!(browser.text("#range"), zoomed);
    browser.eval("byId('all').click()");
    assert_eq!(browser.text("#range"), whole);

    let scheme = |value| json!({"features": [{"name": "prefers-color-scheme", "value": value}]});
    let looks = ["light", "dark"].map(|value| {
        browser.call("Emulation.setEmulatedMedia", scheme(value));
        browser.eval(picture)
    });
    assert!(looks[0] != looks[1], "the plots follow the colour scheme");
    browser.check_quiet();

    let foreign = json!([{"ph": "X", "name": HOSTILE, "pid": HOSTILE, "ts": 1, "dur": 5}]);
    let whole = Sample::ring(3, 2, 4, MS, MS).bytes();
    for (name, trace) in [
        ("foreign.html", foreign.to_string().into_bytes()),
        ("cut.html", whole[..whole.len() / 2].to_vec()),
        ("many.html", Sample::ring(200, 2, 4, MS, MS).bytes()),
        ("one.html", Sample::ring(1, 2, 4, MS, 0).bytes()),
    ] {
        browser.open(&page(name), &trace);
        assert!(browser.coloured("timeline") > 1000, "{name} is blank");
        browser.check_quiet();
    }
    let mut moving = Sample::moving(2, &[[0, 0, 0, 0], [0, 0, 1, 1]]);
    moving.tracks.iter_mut().for_each(|track| track.arrays[0].name = HOSTILE.into());
    browser.open(&page("moving.html"), &moving.bytes());
    for plot in ["load", "moves"] {
        assert!(browser.coloured(plot) > 500, "{plot} is blank");
    }
    browser.check_quiet();
    browser.open(&page("bare.html"), &Sample::new(1, 1, 0).bytes());
    browser.check_quiet();
}
