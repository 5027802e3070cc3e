//! GRUB. The trial entry is a block at the end of `custom.cfg`, which `grub.cfg` reads last, so
//! nothing is regenerated and no other entry moves.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::one_shot::{InstalledKernel, OneShot, TITLE, kernel_name};
use super::{efi, files, programs};
use crate::agent::machine::Root;
use crate::error::{Context, Error, Result};
use crate::host::cmdline;

pub const ID: &str = "spectax-trial";
const BEGIN: &str = "\n### BEGIN spectax\n";
const END: &str = "### END spectax\n";

/// The file systems on which GRUB can write its environment block, as `grub-probe` names them.
const WRITABLE: [&str; 4] = ["ext2", "xfs", "fat", "jfs"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grub {
    /// Holds `grub.cfg`.
    folder: String,
    /// `grub` or `grub2`: how its programs' names start.
    tools: String,
    had_custom: bool,
}

impl Grub {
    pub fn detect(root: &Root) -> Option<Self> {
        // Without this word, whatever is in /boot did not start the machine.
        let folder = live_folder(root, &booted_image(root)?)?;
        let is_grub2 = root.path("/boot/grub2").exists() && folder != "/boot/grub";
        Some(Self {
            tools: if is_grub2 { "grub2" } else { "grub" }.to_owned(),
            had_custom: root.path(format!("{folder}/custom.cfg")).exists(),
            folder,
        })
    }

    pub fn menu(&self, root: &Root) -> Result<String> {
        root.read(&format!("{}/grub.cfg", self.folder))
    }

    fn tool(&self, root: &Root, name: &str, arguments: &[&str]) -> Result<String> {
        programs::run(root, &format!("{}-{name}", self.tools), arguments)
    }

    fn block_file(&self) -> String {
        format!("{}/grubenv", self.folder)
    }

    /// The environment block. On btrfs, SUSE's GRUB keeps a part of it outside the file.
    fn block(&self, root: &Root) -> String {
        let file = self.block_file();
        let block = root.read(&file).unwrap_or_default();
        let is_split = block.lines().any(|line| line.starts_with("env_block="));
        let whole = is_split.then(|| self.tool(root, "editenv", &[&file, "list"]).ok());
        whole.flatten().unwrap_or(block)
    }

    /// A variable of the environment block, or nothing.
    pub fn variable(&self, root: &Root, name: &str) -> String {
        let block = self.block(root);
        let mut values = block.lines().filter_map(|line| line.split_once('='));
        let found = values.find(|(key, _)| *key == name);
        found.map_or("", |(_, value)| value).to_owned()
    }

    /// Fails unless GRUB will read a choice for the next boot, and clear it.
    pub fn check_choice(&self, root: &Root) -> Result<()> {
        let (menu, block) = (self.menu(root)?, self.block_file());
        let refuse = |why: String| Err(Error::failed(why));
        if !menu.contains("load_env") || !menu.contains("save_env next_entry") {
            return refuse(format!(
                "{}/grub.cfg does not handle `next_entry`, so a one-shot entry would be ignored",
                self.folder
            ));
        }
        if !root.path(&block).exists() {
            return refuse(format!(
                "{block} is missing, so a one-shot entry would be ignored"
            ));
        }
        let layers = self.tool(root, "probe", &["--target=abstraction", &block])?;
        let system = self.tool(root, "probe", &["--target=fs", &block])?;
        let is_outside = system == "btrfs" && menu.contains("${env_block}");
        let unwritable = (layers.split_whitespace().next())
            .or(Some(&*system).filter(|system| !WRITABLE.contains(system) && !is_outside));
        if let Some(kind) = unwritable {
            return refuse(format!(
                "GRUB cannot write {block} on {kind}, so a one-shot entry would stick for every later boot"
            ));
        }
        match self.variable(root, "next_entry").as_str() {
            "" => Ok(()),
            other => refuse(format!(
                "the entry `{other}` is chosen for the next boot already (`{}-editenv - unset next_entry` cancels that)",
                self.tools
            )),
        }
    }

    pub fn choose(&self, root: &Root) -> Result<()> {
        // What `grub-reboot` does, without its guess at where the block is.
        let (file, choice) = (self.block_file(), format!("next_entry={ID}"));
        self.tool(root, "editenv", &[&file, "set", &choice])?;
        if !self.is_chosen(root) {
            let message = format!("{file} does not hold the one-shot entry after it was set");
            return Err(Error::failed(message));
        }
        Ok(())
    }

    pub fn unchoose(&self, root: &Root) -> Result<()> {
        // GRUB leaves the variable behind, empty. Another's choice is not ours to cancel.
        let (file, block) = (self.block_file(), self.block(root));
        let mut choices = block.lines().filter_map(|l| l.strip_prefix("next_entry="));
        if choices.any(|choice| choice.is_empty() || choice == ID) {
            self.tool(root, "editenv", &[&file, "unset", "next_entry"])?;
        }
        if self.is_chosen(root) {
            let message = format!("{file} still chooses the trial entry");
            return Err(Error::failed(message));
        }
        Ok(())
    }
}

impl OneShot for Grub {
    fn name(&self) -> &'static str {
        "GRUB"
    }

    fn entry_file(&self) -> String {
        format!("{}/custom.cfg", self.folder)
    }

    fn check(&self, root: &Root) -> Result<()> {
        self.check_choice(root)?;
        let menu = self.menu(root)?;
        if !menu.contains("custom.cfg") {
            return Err(Error::failed(format!(
                "{}/grub.cfg does not read custom.cfg, so a one-shot entry would be ignored",
                self.folder
            )));
        }
        let locked = commands(&menu).any(|command| command.starts_with("password"));
        if locked && !menu.contains("--unrestricted") {
            return Err(Error::failed("GRUB asks for a password at each boot"));
        }
        Ok(())
    }

    fn kernels(&self, root: &Root, _release: &str) -> Result<Vec<InstalledKernel>> {
        let booted = booted_image(root).unwrap_or_default();
        // With its kernel missing, GRUB would wait at its menu for good.
        let installed = |image: &str| {
            let file = image.rsplit('/').next().unwrap_or(image);
            root.path("/boot").join(file).exists() || root.path(image).exists()
        };
        let kernels = recipes(&self.menu(root)?).into_iter().filter_map(|recipe| {
            let (_, image) = recipe.lines().find_map(loads_linux)?;
            installed(image).then(|| InstalledKernel {
                name: kernel_name(image).to_owned(),
                running: kernel_name(image) == kernel_name(&booted),
                recipe: recipe.clone(),
            })
        });
        Ok(kernels.collect())
    }

    fn configuration(&self, root: &Root) -> Result<String> {
        Ok(self.menu(root)? + &self.variable(root, "saved_entry"))
    }

    fn entry(&self, kernel: &InstalledKernel, line: &str) -> Result<String> {
        let arguments = quote(line)?;
        let mut entry = format!("menuentry '{TITLE}' --unrestricted --id {ID} {{\n");
        // Ubuntu's cloud images try without an initramfs first, and a trial has no second try.
        if kernel.recipe.contains("${initrdfail}") {
            entry += "\tset initrdfail=1\n";
        }
        for line in kernel.recipe.lines() {
            match loads_linux(line) {
                Some((command, image)) => entry += &format!("\t{command} {image} {arguments}\n"),
                None => entry += &format!("\t{line}\n"),
            }
        }
        Ok(entry + "}\n")
    }

    fn arm(&self, root: &Root, entry: &str) -> Result<()> {
        let (file, mut options) = (self.entry_file(), OpenOptions::new());
        (options.append(true).create(true).open(root.path(&file)))
            .and_then(|mut custom| {
                custom.write_all(format!("{BEGIN}{entry}{END}").as_bytes())?;
                custom.sync_all()
            })
            .cannot(format_args!("write {file}"))?;
        self.choose(root)
    }

    fn is_chosen(&self, root: &Root) -> bool {
        self.variable(root, "next_entry") == ID
    }

    fn disarm(&self, root: &Root) -> Result<()> {
        self.unchoose(root)?;
        let file = self.entry_file();
        let path = root.path(&file);
        if !path.exists() {
            return Ok(());
        }
        let bytes = std::fs::read(&path).cannot(format_args!("read {file}"))?;
        let (start, rest) = around_block(&bytes);
        if start == 0 && rest.is_empty() && !self.had_custom {
            return files::remove(root, &file);
        }
        if start == bytes.len() {
            return Ok(());
        }
        // In place, so that the user's lines before the block are never rewritten.
        (OpenOptions::new().write(true).open(path))
            .and_then(|custom| {
                custom.write_all_at(rest, start as u64)?;
                custom.set_len((start + rest.len()) as u64)?;
                custom.sync_all()
            })
            .cannot(format_args!("write {file}"))
    }
}

/// Where the menu that GRUB reads is. On most systems the file on the EFI partition only leads to
/// the one in /boot, and an earlier installation may have left a whole menu in either place.
fn live_folder(root: &Root, booted: &str) -> Option<String> {
    let (started, mut folders) = (efi::started_vendor(root), Vec::new());
    let partitions = ["/boot/efi/EFI", "/efi/EFI"].into_iter();
    for partition in partitions.filter(|_| root.path("/sys/firmware/efi").exists()) {
        let vendors = std::fs::read_dir(root.path(partition)).into_iter();
        for vendor in vendors.flatten().flatten() {
            let vendor = vendor.file_name().display().to_string();
            let is_started = started.as_ref().map(|it| it.eq_ignore_ascii_case(&vendor));
            let standing = is_started.map_or(0, |is| if is { 1 } else { -1 });
            folders.push((format!("{partition}/{vendor}"), standing));
        }
    }
    folders.extend(["/boot/grub2", "/boot/grub"].map(|folder| (folder.to_owned(), 0)));
    let ranked = folders.into_iter().filter_map(|(folder, standing)| {
        let file = format!("{folder}/grub.cfg");
        let menu = root.read(&file).ok()?;
        let has = |wanted| commands(&menu).any(|command| command == wanted);
        let is_booted = |(_, image)| kernel_name(image) == kernel_name(booted);
        let knows_kernel = has("blscfg") || menu.lines().filter_map(loads_linux).any(is_booted);
        let written = root.path(file).metadata().and_then(|it| it.modified()).ok();
        (knows_kernel || has("menuentry")).then_some(((knows_kernel, standing, written), folder))
    });
    ranked.max().map(|(_, folder)| folder)
}

fn booted_image(root: &Root) -> Option<String> {
    let line = root.read("/proc/cmdline").ok()?;
    let mut words = line.split_whitespace();
    words.find_map(|word| Some(word.strip_prefix("BOOT_IMAGE=")?.to_owned()))
}

/// The first word of each line.
pub fn commands(script: &str) -> impl Iterator<Item = &str> {
    (script.lines()).filter_map(|line| line.split_whitespace().next())
}

/// The command and the image of a line that loads a kernel.
fn loads_linux(line: &str) -> Option<(&str, &str)> {
    let mut words = line.split_whitespace();
    let command = words.next()?;
    matches!(command, "linux" | "linux16" | "linuxefi").then_some((command, words.next()?))
}

/// The bodies of this system's menu entries, without the commands that change later boots.
fn recipes(menu: &str) -> Vec<String> {
    let mut lines = menu.lines().map(str::trim);
    let mut recipes = Vec::new();
    while let Some(head) = lines.find(|line| line.starts_with("menuentry ")) {
        let body = lines.by_ref().take_while(|line| *line != "}");
        let lasting = ["savedefault", "recordfail", "initrdfail", "save_env"];
        let kept = body.filter(|line| !commands(line).any(|word| lasting.contains(&word)));
        let recipe = Vec::from_iter(kept).join("\n");
        if !head.contains("osprober-") {
            recipes.push(recipe);
        }
    }
    recipes
}

/// A kernel command line as arguments of `linux`. GRUB puts back the quotes that a space needs,
/// but hands on a backslash or a single quote with a backslash before it.
fn quote(line: &str) -> Result<String> {
    let (kernel, init) = cmdline::split(line);
    let quoted = kernel.into_iter().chain(init).map(|word| {
        if word.contains(|c: char| c == '\'' || c == '\\' || c.is_control()) {
            let message = format!("GRUB cannot pass `{word}` to the kernel unchanged");
            return Err(Error::failed(message));
        }
        Ok(format!("'{}'", word.replace('"', "")))
    });
    Ok(quoted.collect::<Result<Vec<_>>>()?.join(" "))
}

/// Where the trial's block starts, and what follows it. A torn block runs to the end.
fn around_block(custom: &[u8]) -> (usize, &[u8]) {
    let find = |within: &[u8], mark: &str| {
        (within.windows(mark.len())).position(|window| window == mark.as_bytes())
    };
    let start = find(custom, BEGIN).unwrap_or(custom.len());
    let block = &custom[start..];
    let end = find(block, END).map_or(block.len(), |end| end + END.len());
    (start, &block[end..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_keeps_its_way_to_the_kernel_and_nothing_that_lasts() {
        let menu = "menuentry 'A' {\n\trecordfail\n\tsavedefault\n\tsearch --set=root 1\n\
                    \tif [ \"${initrdfail}\" = 1 ]; then\n\t\tlinux\t/vmlinuz-6 ro $vt_handoff\n\
                    \t\tinitrd /ucode /initrd-6\n\telse\n\t\tlinux /vmlinuz-6 panic=-1\n\tfi\n\
                    \tinitrdfail\n}\n\
                    menuentry 'B' --id 'osprober-gnulinux' {\n\tlinux /vmlinuz-6 root=other\n}\n";
        let [recipe] = recipes(menu).try_into().unwrap();
        let kernel = InstalledKernel {
            name: "6".into(),
            running: true,
            recipe,
        };
        let grub = Grub {
            folder: String::new(),
            tools: String::new(),
            had_custom: false,
        };
        assert_eq!(
            grub.entry(&kernel, "a=\"b c\" d=$e;f").unwrap(),
            "menuentry 'spectax trial boot' --unrestricted --id spectax-trial {\n\
             \tset initrdfail=1\n\tsearch --set=root 1\n\tif [ \"${initrdfail}\" = 1 ]; then\n\
             \tlinux /vmlinuz-6 'a=b c' 'd=$e;f'\n\tinitrd /ucode /initrd-6\n\telse\n\
             \tlinux /vmlinuz-6 'a=b c' 'd=$e;f'\n\tfi\n}\n"
        );
        assert!(grub.entry(&kernel, "a='; reboot; '").is_err());
    }

    #[test]
    fn the_users_lines_around_the_block_stay() {
        let whole = format!("before{BEGIN}entry\n{END}after\n");
        assert_eq!(around_block(whole.as_bytes()), (6, &b"after\n"[..]));
        let torn = format!("before{BEGIN}ent");
        assert_eq!(around_block(torn.as_bytes()), (6, &b""[..]));
        assert_eq!(around_block(b"before"), (6, &b""[..]));
    }
}
