//! The levels of a search over kernels, which may be folders on the target.

use std::path::Path;

use super::controller::Controller;
use super::ended::Flow;
use crate::agent::protocol::ListKernels;
use crate::host::mitigation::BootKind;
use crate::host::version;
use crate::plan::{Draft, search};
use crate::prose::{distinct, list};

/// Puts each folder's images in its place. A list is sorted only if each name has a version.
pub fn put_in_order(draft: &mut Draft, controller: &Controller) -> Flow<()> {
    let is_listed = !draft.variants.is_empty();
    let mut factors = draft.factors.iter_mut();
    let kernel = factors.find(|it| search::is_of(it, BootKind::Kernel) && it.labels.is_empty());
    let Some(factor) = kernel.filter(|_| !is_listed) else {
        return Ok(());
    };
    let (typed, mut agent) = (
        factor.levels.clone(),
        controller.connect(&draft.targets.on)?,
    );
    let mut levels = Vec::new();
    for level in &typed {
        let folder = level.clone();
        let images = agent.call(ListKernels { folder })?;
        for image in images.unwrap_or(vec![level.clone()]) {
            levels.push(factor.kind().level(&image)?);
        }
    }
    levels = distinct(levels);
    let names = names(&levels);
    let mut named = Vec::from_iter(levels.into_iter().zip(names));
    if named.iter().all(|(_, name)| version::order(name).is_some()) {
        named.sort_by_cached_key(|(_, name)| version::order(name));
    }
    (factor.levels, factor.labels) = named.into_iter().unzip();
    if factor.levels != typed {
        controller.notice(format!("In this order: {}.", list(&factor.labels, 40)));
    }
    Ok(())
}

/// The file's names, or else the first of their folders in which they differ.
fn names(images: &[String]) -> Vec<String> {
    let part = |depth: usize| {
        let name = |image: &String| {
            Some(
                Path::new(image)
                    .iter()
                    .nth_back(depth)?
                    .display()
                    .to_string(),
            )
        };
        images.iter().map(name).collect::<Option<Vec<_>>>()
    };
    let mut parts = (0..).map_while(part);
    let numbered = || {
        images
            .iter()
            .zip(1..)
            .map(|(_, number)| format!("#{number}"))
            .collect()
    };
    (parts.find(|names| distinct(names).len() == images.len())).unwrap_or_else(numbered)
}
