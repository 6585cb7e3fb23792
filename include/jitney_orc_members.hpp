// A part of jitney_orc.hpp: the members of ORC's classes that have no getter. SPDX-License-Identifier: Apache-2.0
//
// Access is not checked in an explicit instantiation, so one can hand out a pointer to any member: `object.*member(Tag{})`.
// If a patched LLVM has renamed the member, this fails to compile.
#ifndef JITNEY_ORC_MEMBERS_HPP
#define JITNEY_ORC_MEMBERS_HPP

#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/RTDyldObjectLinkingLayer.h>

namespace jitney::lljit {
namespace {

template <class Tag, auto pointer> struct Expose {
  friend constexpr auto member(Tag) { return pointer; }
};

#define JITNEY_EXPOSE(Tag, name)       \
  struct Tag {                         \
    friend constexpr auto member(Tag); \
  };                                   \
  template struct Expose<Tag, &llvm::orc::name>

JITNEY_EXPOSE(ObjTransformLayer, LLJIT::ObjTransformLayer);
JITNEY_EXPOSE(CompileLayer, LLJIT::CompileLayer);
JITNEY_EXPOSE(TransformLayer, LLJIT::TransformLayer);
JITNEY_EXPOSE(InitLayer, LLJIT::InitHelperTransformLayer);
JITNEY_EXPOSE(SimpleCache, SimpleCompiler::ObjCache);
JITNEY_EXPOSE(ConcurrentMachine, ConcurrentIRCompiler::JTMB);
JITNEY_EXPOSE(ConcurrentCache, ConcurrentIRCompiler::ObjCache);
JITNEY_EXPOSE(GetMemoryManager, RTDyldObjectLinkingLayer::GetMemoryManager);
JITNEY_EXPOSE(Listeners, RTDyldObjectLinkingLayer::EventListeners);
JITNEY_EXPOSE(OnLoaded, RTDyldObjectLinkingLayer::NotifyLoaded);
JITNEY_EXPOSE(OnEmitted, RTDyldObjectLinkingLayer::NotifyEmitted);
JITNEY_EXPOSE(Plugins, ObjectLinkingLayer::Plugins);
JITNEY_EXPOSE(ReturnObject, ObjectLinkingLayer::ReturnObjectBuffer);
#undef JITNEY_EXPOSE

} // namespace
} // namespace jitney::lljit

#endif
