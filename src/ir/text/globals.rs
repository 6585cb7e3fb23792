//! The top level of a module, and the globals that it declares.

use std::borrow::Cow;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::Parser;
use super::attributes::GroupUse;
use super::lexer::{Name, Token};
use crate::error::Result;
use crate::ir::attributes::AttributeSet;
use crate::ir::instructions::align_bits;
use crate::ir::metadata::class;
use crate::ir::module::Comdat;
use crate::ir::{Attribute, Global, GlobalId, GlobalKind, Linkage, Slot, Type, Visibility, invalid, unknown};

/// What cannot be settled before the end of the text. Offsets say where to read again, or where an error is.
#[derive(Default)]
pub struct Pending {
    /// Mentioned and not yet defined.
    pub types: HashMap<Type, usize>,
    globals: HashMap<GlobalId, usize>,
    undefined_comdats: HashMap<u32, usize>,
    comdats: HashMap<Box<[u8]>, u32>,
    attributes: Vec<GlobalAttributes>,
    /// The lists of module flags.
    pub flags: Vec<usize>,
    /// Of the initializer that is being read.
    pub has_block_address: bool,
    /// Those that had one.
    initializers: Vec<(GlobalId, usize)>,
}

/// Those of a global that names attribute groups.
struct GlobalAttributes {
    global: GlobalId,
    slots: Vec<(Slot, AttributeSet)>,
    whole: Vec<Attribute>,
    groups: SmallVec<[GroupUse; 1]>,
}

/// The words that any global may begin with.
struct Prefix {
    linkage: Option<Linkage>,
    visibility: Visibility,
}

impl<'a> Parser<'a, '_> {
    pub fn read_top_level(&mut self) -> Result<()> {
        loop {
            match (self.lexer.token, self.lexer.text) {
                (Token::End, _) => return self.settle(),
                (Token::Local, _) => self.read_type_definition()?,
                (Token::Global, _) => self.read_variable_or_alias()?,
                (Token::Comdat, _) => self.read_comdat()?,
                (Token::Metadata, _) => self.read_metadata_definition()?,
                (Token::Word, b"define" | b"declare") => self.read_function_header()?,
                (Token::Mark(b'^'), _) => self.skip_summary()?,
                _ => self.read_directive()?,
            }
        }
    }

    fn read_directive(&mut self) -> Result<()> {
        if self.lexer.eat_word("attributes") {
            self.read_group()?;
        } else if self.lexer.eat_word("source_filename") {
            self.assigned_string()?;
        } else if self.lexer.eat_word("module") {
            self.lexer.expect_word("asm")?;
            self.module.has_assembly |= !self.lexer.string()?.is_empty();
        } else if self.lexer.eat_word("target") {
            if self.lexer.eat_word("triple") {
                self.module.triple = self.assigned_string()?;
            } else {
                self.lexer.expect_word("datalayout")?;
                self.module.data_layout = self.assigned_string()?;
            }
        } else if !self.skip_use_list_order()? {
            return self.lexer.expected("a definition or a declaration");
        }
        Ok(())
    }

    fn assigned_string(&mut self) -> Result<String> {
        self.lexer.expect(b'=')?;
        Ok(String::from_utf8_lossy(&self.lexer.string()?).into())
    }

    /// `uselistorder ..., { 1, 0 }`. Says whether there was one.
    pub fn skip_use_list_order(&mut self) -> Result<bool> {
        if !self.lexer.keyword().starts_with(b"uselistorder") {
            return Ok(false);
        }
        loop {
            let is_comma = self.lexer.is(b',');
            self.lexer.advance();
            if self.lexer.token == Token::End || (is_comma && self.lexer.is(b'{')) {
                return self.lexer.skip_brackets(b'{', b'}').map(|()| true);
            }
        }
    }

    /// `^0 = kind: (...)`, which is for link-time optimization.
    fn skip_summary(&mut self) -> Result<()> {
        self.lexer.advance();
        self.lexer.count()?;
        self.lexer.expect(b'=')?;
        self.name(Token::Label, "a kind of summary")?;
        if self.lexer.is(b'(') { self.lexer.skip_arguments() } else { self.lexer.count().map(drop) }
    }

    fn settle(&mut self) -> Result<()> {
        let pending = self.pending.take().unwrap_or_default();
        let undefined = [
            (pending.types.values().min(), "type"),
            (pending.globals.values().min(), "global"),
            (pending.undefined_comdats.values().min(), "COMDAT"),
        ];
        if let Some((&start, noun)) = undefined.into_iter().find_map(|(start, noun)| Some((start?, noun))) {
            return self.blame(start, invalid!("this {noun} is not defined"));
        }
        self.module.lay_out()?;
        self.known.vetter.iter_mut().try_for_each(|vetter| vetter.graph.finish_module())?;
        for GlobalAttributes { global, mut slots, whole, groups } in pending.attributes {
            self.known.members = whole;
            slots.extend(self.with_groups(&groups)?.map(|set| (Slot::Whole, set)));
            self.module[global].attributes = self.module.attributes.intern_list(&mut slots);
        }
        for (variable, start) in pending.initializers {
            self.lexer = self.lexer.moved_to(start);
            self.module[variable].initializer = Some(self.constant(self.module[variable].value_type)?);
        }
        pending.flags.into_iter().try_for_each(|start| {
            self.lexer = self.lexer.moved_to(start);
            self.read_flags()
        })
    }

    #[inline]
    pub fn find_global(&self, name: &Name) -> Option<GlobalId> {
        match name {
            Name::Numbered(number) => self.known.numbered_globals.get(number).copied(),
            Name::Named(name) => self.module.find(name),
        }
    }

    /// That of the current token. At the top level, it may be yet to be declared.
    #[inline]
    pub fn mentioned_global(&mut self, pointer_type: Type) -> Result<GlobalId> {
        let name = self.lexer.as_name();
        if let Some(known) = self.find_global(&name) {
            return Ok(known);
        }
        let Some(pending) = &mut self.pending else {
            return invalid!("the global @{} is not defined", self.lexer.text.escape_ascii());
        };
        if !self.module.types.is_pointer(pointer_type) {
            return invalid!("a global must be used as a pointer");
        }
        let id = self.module.mention(Global::new(text_of(&name), GlobalKind::Variable, pointer_type, Type::VOID));
        pending.globals.insert(id, self.lexer.start);
        if let Name::Numbered(number) = name {
            self.known.numbered_globals.insert(number, id);
        }
        Ok(id)
    }

    /// `start` is where its name is.
    fn declare(&mut self, name: &Name, start: usize, prefix: Prefix, mut global: Global) -> Result<GlobalId> {
        global.linkage = prefix.linkage.unwrap_or(Linkage::External);
        global.visibility = prefix.visibility;
        let Some(id) = self.find_global(name) else {
            let id = self.module.mention(global);
            if let Name::Numbered(number) = name {
                self.known.numbered_globals.insert(*number, id);
            }
            self.module.declare(id);
            return Ok(id);
        };
        if self.pending.as_mut().and_then(|pending| pending.globals.remove(&id)).is_none() {
            return self.blame(start, invalid!("this global is defined twice"));
        }
        self.blame(start, self.require_type(global.pointer_type, self.module[id].pointer_type))?;
        self.module[id] = global;
        self.module.declare(id);
        Ok(id)
    }

    fn prefix(&mut self) -> Prefix {
        let linkage = self.lexer.eat_one_of(Linkage::ALL.map(|it| it.1)).map(|position| Linkage::ALL[position].0);
        self.lexer.eat_one_of(["dso_local", "dso_preemptable"]);
        let visibility = Visibility::ALL[self.lexer.eat_one_of(Visibility::ALL.map(|it| it.1)).unwrap_or(0)].0;
        self.lexer.eat_one_of(["dllimport", "dllexport"]);
        Prefix { linkage, visibility }
    }

    fn skip_unnamed_addr(&mut self) {
        self.lexer.eat_one_of(["unnamed_addr", "local_unnamed_addr"]);
    }

    fn read_variable_or_alias(&mut self) -> Result<()> {
        let (start, name) = (self.lexer.start, self.name(Token::Global, "a name")?);
        self.lexer.expect(b'=')?;
        let prefix = self.prefix();
        let is_thread_local = self.lexer.eat_word("thread_local");
        self.lexer.skip_arguments()?;
        self.skip_unnamed_addr();
        let pointer_type = self.address_space()?;
        self.lexer.eat_word("externally_initialized");
        let Some(keyword) = self.lexer.eat_one_of(["global", "constant", "alias", "ifunc"]) else {
            return self.lexer.expected("'global' or 'constant'");
        };
        let kind =
            [GlobalKind::Variable, GlobalKind::Variable, GlobalKind::Alias, GlobalKind::IndirectFunction][keyword];
        let mut global = Global::new(text_of(&name), kind, pointer_type, self.ty()?);
        (global.is_thread_local, global.is_constant) = (is_thread_local, keyword == 1);
        global.is_defined =
            kind != GlobalKind::Variable || !matches!(prefix.linkage, Some(Linkage::External | Linkage::ExternalWeak));

        let initializer_start = self.lexer.start;
        if kind != GlobalKind::Variable {
            self.lexer.expect(b',')?;
            let target = self.alias_target()?;
            (global.initializer, global.pointer_type) = (Some(target), self.module.constant_type(target));
        } else if global.is_defined {
            global.initializer = Some(self.constant(global.value_type)?);
        }
        while self.lexer.eat(b',') {
            if !self.property(&mut global)? {
                return self.lexer.expected("a property of a global");
            }
        }
        let groups = self.whole_attributes()?;
        let id = self.declare(&name, start, prefix, global)?;
        self.defer_attributes(id, groups);
        if let Some(pending) = &mut self.pending
            && std::mem::take(&mut pending.has_block_address)
        {
            pending.initializers.push((id, initializer_start));
        }
        Ok(())
    }

    /// An expression has no type before it.
    fn alias_target(&mut self) -> Result<crate::ir::Value> {
        match self.lexer.keyword() {
            b"bitcast" | b"getelementptr" | b"addrspacecast" | b"inttoptr" => self.constant(Type::POINTER),
            _ => self.typed_constant(),
        }
    }

    fn read_function_header(&mut self) -> Result<()> {
        let is_defined = self.lexer.text == b"define";
        self.lexer.advance();
        let mut attachments = Vec::new();
        while self.lexer.token == Token::Metadata {
            attachments.push(self.attachment(class::DECLARATION)?);
        }
        let (prefix, convention) = (self.prefix(), self.convention()?);
        self.slot_attributes(Slot::Result)?;
        let (result, start, name) = (self.ty()?, self.lexer.start, self.name(Token::Global, "a function's name")?);
        let parameters_start = self.lexer.start;
        let (parameters, is_variadic) = self.parameters(|_, _| Ok(()))?;
        let signature = self.module.types.function(result, &parameters, is_variadic);
        let signature = self.blame(start, signature)?;
        self.skip_unnamed_addr();
        let mut global = Global::new(text_of(&name), GlobalKind::Function, self.address_space()?, signature);
        (global.is_defined, global.convention) = (is_defined, convention);
        attachments.iter().for_each(|kind| global.attach(kind));

        let groups = self.whole_attributes()?;
        // A function's alignment looks like an attribute.
        for attribute in self.known.members.extract_if(.., |it| matches!(it, Attribute::Number("align", _))) {
            if let Attribute::Number(_, align) = attribute {
                global.align_bits = Some(align_bits(align)?);
            }
        }
        // What follows a declaration with `!` is the next definition of metadata.
        while (is_defined || self.lexer.token != Token::Metadata) && self.property(&mut global)? {}
        let id = self.declare(&name, start, prefix, global)?;
        self.defer_attributes(id, groups);
        if is_defined && self.lexer.token == Token::Word {
            return unknown!("the attribute {}", self.lexer.text.escape_ascii());
        } else if is_defined {
            self.known.places.insert(id, (parameters_start, self.lexer.start));
            self.lexer.skip_brackets(b'{', b'}')?;
        }
        Ok(())
    }

    /// Gives their types, and whether more may follow. `each` sees each one's name, if it has one.
    pub fn parameters(
        &mut self,
        mut each: impl FnMut(&Self, Option<Name<'a>>) -> Result<()>,
    ) -> Result<(Vec<Type>, bool)> {
        let (mut types, mut is_variadic) = (Vec::new(), false);
        self.lexer.expect(b'(')?;
        self.list(b')', |this| {
            let Some(ty) = this.parameter_type(&mut is_variadic)? else { return Ok(()) };
            this.slot_attributes(Slot::Parameter(types.len() as u32))?;
            types.push(ty);
            let has_name = this.lexer.token == Token::Local;
            each(this, has_name.then(|| this.lexer.as_name()))?;
            if has_name {
                this.lexer.advance();
            }
            Ok(())
        })?;
        Ok((types, is_variadic))
    }

    fn defer_attributes(&mut self, global: GlobalId, groups: SmallVec<[GroupUse; 1]>) {
        let (slots, whole) = (std::mem::take(&mut self.known.slots), std::mem::take(&mut self.known.members));
        if let Some(pending) = &mut self.pending
            && !(slots.is_empty() && whole.is_empty() && groups.is_empty())
        {
            pending.attributes.push(GlobalAttributes { global, slots, whole, groups });
        }
    }

    /// Says whether there was one.
    fn property(&mut self, global: &mut Global) -> Result<bool> {
        const WORDS: [&str; 13] = [
            "align",
            "section",
            "comdat",
            "personality",
            "partition",
            "gc",
            "prefix",
            "prologue",
            "code_model",
            "no_sanitize_address",
            "no_sanitize_hwaddress",
            "sanitize_memtag",
            "sanitize_address_dyninit",
        ];
        if self.lexer.token == Token::Metadata {
            let is_function = global.kind == GlobalKind::Function;
            let described = if is_function { class::DEFINITION } else { class::GLOBAL_EXPRESSION };
            return self.attachment(described).map(|kind| global.attach(&kind)).map(|()| true);
        }
        let Some(word) = self.lexer.eat_one_of(WORDS).map(|position| WORDS[position]) else { return Ok(false) };
        match word {
            "align" => global.align_bits = Some(align_bits(self.lexer.count()?)?),
            "section" => global.section = Some(self.lexer.string()?).filter(|name| !name.is_empty()).map(Box::from),
            "comdat" if self.lexer.eat(b'(') => {
                let name = self.lexer.unescaped();
                global.comdat = Some(self.comdat(&name));
                self.name(Token::Comdat, "the name of a COMDAT")?;
                self.lexer.expect(b')')?;
            }
            "comdat" => global.comdat = Some(self.comdat(&global.name)),
            "personality" => global.personality = Some(self.typed_constant()?),
            "partition" | "gc" => global.properties.extend((!self.lexer.string()?.is_empty()).then_some(word)),
            "prefix" | "prologue" => self.typed_constant().map(|_| global.properties.push(word))?,
            "code_model" => drop(self.lexer.string()?),
            _ => {}
        }
        Ok(true)
    }

    /// The one of some name, which may be yet to be defined.
    fn comdat(&mut self, name: &[u8]) -> u32 {
        let pending = self.pending.get_or_insert_default();
        *pending.comdats.entry(name.into()).or_insert_with(|| {
            let index = self.module.comdats.len() as u32;
            self.module.comdats.push(Comdat { name: name.into(), selection: "any" });
            pending.undefined_comdats.insert(index, self.lexer.start);
            index
        })
    }

    /// `$name = comdat any`
    fn read_comdat(&mut self) -> Result<()> {
        let name: Cow<[u8]> = self.lexer.unescaped();
        let index = self.comdat(&name);
        if self.pending.as_mut().and_then(|pending| pending.undefined_comdats.remove(&index)).is_none() {
            return invalid!("this COMDAT is defined twice");
        }
        self.lexer.advance();
        self.lexer.expect(b'=')?;
        self.lexer.expect_word("comdat")?;
        let Some(position) = self.lexer.eat_one_of(Comdat::SELECTIONS) else {
            return self.lexer.expected("a kind of COMDAT");
        };
        self.module.comdats[index as usize].selection = Comdat::SELECTIONS[position];
        Ok(())
    }
}

/// A numbered global has no name.
fn text_of<'n>(name: &'n Name) -> &'n [u8] {
    if let Name::Named(text) = name { text } else { b"" }
}
