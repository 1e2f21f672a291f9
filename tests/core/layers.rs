//! The table of modules in `docs/design.md`.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::files_under;

#[test]
fn each_module_uses_only_those_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let design = fs::read_to_string(root.join("docs/design.md")).unwrap();
    let rows = design.lines().skip_while(|line| !line.starts_with("| Modules")).take_while(|line| !line.is_empty());
    let depths: HashMap<&str, usize> = (rows.enumerate())
        .flat_map(|(depth, row)| {
            row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(move |name| (name, depth))
        })
        .collect();
    let path = Regex::new(r"crate::(\w+)").unwrap();
    for file in files_under(&root.join("src")) {
        let module = file.strip_prefix(root.join("src")).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = module.trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) || file.ends_with("tests.rs") {
            continue;
        }
        let source = fs::read_to_string(&file).unwrap();
        for used in path.captures_iter(source.split("mod tests {").next().unwrap()) {
            assert!(&used[1] == module || depths[&used[1]] > depths[module], "{} uses {}", file.display(), &used[1]);
        }
    }
}
