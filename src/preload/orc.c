// ORC's C API in every version of LLVM. A test compares this list with what libjitney-orc.so exports.
#include <stddef.h>

#include "preload.h"

INTERPOSE(LLVMOrcAbsoluteSymbols, choose_orc);
INTERPOSE(LLVMOrcCreateCustomCAPIDefinitionGenerator, choose_orc);
INTERPOSE(LLVMOrcCreateCustomMaterializationUnit, choose_orc);
INTERPOSE(LLVMOrcCreateDumpObjects, choose_orc);
INTERPOSE(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath, choose_orc);
INTERPOSE(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess, choose_orc);
INTERPOSE(LLVMOrcCreateLLJIT, choose_orc);
INTERPOSE(LLVMOrcCreateLLJITBuilder, choose_orc);
INTERPOSE(LLVMOrcCreateLocalIndirectStubsManager, choose_orc);
INTERPOSE(LLVMOrcCreateLocalLazyCallThroughManager, choose_orc);
INTERPOSE(LLVMOrcCreateNewThreadSafeContext, choose_orc);
INTERPOSE(LLVMOrcCreateNewThreadSafeContextFromLLVMContext, choose_orc);
INTERPOSE(LLVMOrcCreateNewThreadSafeModule, choose_orc);
INTERPOSE(LLVMOrcCreateObjectLinkingLayerWithInProcessMemoryManager, choose_orc);
INTERPOSE(LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks, choose_orc);
INTERPOSE(LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager, choose_orc);
INTERPOSE(LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManagerReserveAlloc, choose_orc);
INTERPOSE(LLVMOrcCreateStaticLibrarySearchGeneratorForPath, choose_orc);
INTERPOSE(LLVMOrcDisposeCSymbolFlagsMap, choose_orc);
INTERPOSE(LLVMOrcDisposeDefinitionGenerator, choose_orc);
INTERPOSE(LLVMOrcDisposeDumpObjects, choose_orc);
INTERPOSE(LLVMOrcDisposeIndirectStubsManager, choose_orc);
INTERPOSE(LLVMOrcDisposeJITTargetMachineBuilder, choose_orc);
INTERPOSE(LLVMOrcDisposeLLJIT, choose_orc);
INTERPOSE(LLVMOrcDisposeLLJITBuilder, choose_orc);
INTERPOSE(LLVMOrcDisposeLazyCallThroughManager, choose_orc);
INTERPOSE(LLVMOrcDisposeMaterializationResponsibility, choose_orc);
INTERPOSE(LLVMOrcDisposeMaterializationUnit, choose_orc);
INTERPOSE(LLVMOrcDisposeObjectLayer, choose_orc);
INTERPOSE(LLVMOrcDisposeSymbols, choose_orc);
INTERPOSE(LLVMOrcDisposeThreadSafeContext, choose_orc);
INTERPOSE(LLVMOrcDisposeThreadSafeModule, choose_orc);
INTERPOSE(LLVMOrcDumpObjects_CallOperator, choose_orc);
INTERPOSE(LLVMOrcExecutionSessionCreateBareJITDylib, choose_orc);
INTERPOSE(LLVMOrcExecutionSessionCreateJITDylib, choose_orc);
INTERPOSE(LLVMOrcExecutionSessionGetJITDylibByName, choose_orc);
INTERPOSE(LLVMOrcExecutionSessionGetSymbolStringPool, choose_orc);
INTERPOSE(LLVMOrcExecutionSessionIntern, choose_orc);
INTERPOSE(LLVMOrcExecutionSessionLookup, choose_orc);
INTERPOSE(LLVMOrcExecutionSessionSetErrorReporter, choose_orc);
INTERPOSE(LLVMOrcIRTransformLayerEmit, choose_orc);
INTERPOSE(LLVMOrcIRTransformLayerSetTransform, choose_orc);
INTERPOSE(LLVMOrcJITDylibAddGenerator, choose_orc);
INTERPOSE(LLVMOrcJITDylibClear, choose_orc);
INTERPOSE(LLVMOrcJITDylibCreateResourceTracker, choose_orc);
INTERPOSE(LLVMOrcJITDylibDefine, choose_orc);
INTERPOSE(LLVMOrcJITDylibGetDefaultResourceTracker, choose_orc);
INTERPOSE(LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine, choose_orc);
INTERPOSE(LLVMOrcJITTargetMachineBuilderDetectHost, choose_orc);
INTERPOSE(LLVMOrcJITTargetMachineBuilderGetTargetTriple, choose_orc);
INTERPOSE(LLVMOrcJITTargetMachineBuilderSetTargetTriple, choose_orc);
INTERPOSE(LLVMOrcLLJITAddLLVMIRModule, choose_orc);
INTERPOSE(LLVMOrcLLJITAddLLVMIRModuleWithRT, choose_orc);
INTERPOSE(LLVMOrcLLJITAddObjectFile, choose_orc);
INTERPOSE(LLVMOrcLLJITAddObjectFileWithRT, choose_orc);
INTERPOSE(LLVMOrcLLJITBuilderSetJITTargetMachineBuilder, choose_orc);
INTERPOSE(LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator, choose_orc);
INTERPOSE(LLVMOrcLLJITEnableDebugSupport, choose_orc);
INTERPOSE(LLVMOrcLLJITGetDataLayoutStr, choose_orc);
INTERPOSE(LLVMOrcLLJITGetExecutionSession, choose_orc);
INTERPOSE(LLVMOrcLLJITGetGlobalPrefix, choose_orc);
INTERPOSE(LLVMOrcLLJITGetIRTransformLayer, choose_orc);
INTERPOSE(LLVMOrcLLJITGetMainJITDylib, choose_orc);
INTERPOSE(LLVMOrcLLJITGetObjLinkingLayer, choose_orc);
INTERPOSE(LLVMOrcLLJITGetObjTransformLayer, choose_orc);
INTERPOSE(LLVMOrcLLJITGetTripleString, choose_orc);
INTERPOSE(LLVMOrcLLJITLookup, choose_orc);
INTERPOSE(LLVMOrcLLJITMangleAndIntern, choose_orc);
INTERPOSE(LLVMOrcLazyReexports, choose_orc);
INTERPOSE(LLVMOrcLookupStateContinueLookup, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityAddDependencies, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityAddDependenciesForAll, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityDefineMaterializing, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityDelegate, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityFailMaterialization, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityGetExecutionSession, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityGetInitializerSymbol, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityGetRequestedSymbols, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityGetSymbols, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityGetTargetDylib, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityNotifyEmitted, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityNotifyResolved, choose_orc);
INTERPOSE(LLVMOrcMaterializationResponsibilityReplace, choose_orc);
INTERPOSE(LLVMOrcObjectLayerAddObjectFile, choose_orc);
INTERPOSE(LLVMOrcObjectLayerAddObjectFileWithRT, choose_orc);
INTERPOSE(LLVMOrcObjectLayerEmit, choose_orc);
INTERPOSE(LLVMOrcObjectTransformLayerSetTransform, choose_orc);
INTERPOSE(LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener, choose_orc);
INTERPOSE(LLVMOrcReleaseResourceTracker, choose_orc);
INTERPOSE(LLVMOrcReleaseSymbolStringPoolEntry, choose_orc);
INTERPOSE(LLVMOrcResourceTrackerRemove, choose_orc);
INTERPOSE(LLVMOrcResourceTrackerTransferTo, choose_orc);
INTERPOSE(LLVMOrcRetainSymbolStringPoolEntry, choose_orc);
INTERPOSE(LLVMOrcSymbolStringPoolClearDeadEntries, choose_orc);
INTERPOSE(LLVMOrcSymbolStringPoolEntryStr, choose_orc);
INTERPOSE(LLVMOrcThreadSafeContextGetContext, choose_orc);
INTERPOSE(LLVMOrcThreadSafeModuleWithModuleDo, choose_orc);

#ifdef __aarch64__
// PostgreSQL defines this function itself. It must be on the same side as those of its LLVM.
static void *choose_beside_llvms(const char *name, void *hosts) {
  void *llvms = find_callers(hosts, "LLVMOrcCreateLLJIT"), *chosen = choose_orc(name, llvms);
  return chosen == llvms ? hosts : chosen;
}

INTERPOSE(LLVMOrcCreateRTDyldObjectLinkingLayerWithSafeSectionMemoryManager, choose_beside_llvms);
#endif
