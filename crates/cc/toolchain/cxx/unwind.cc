// Connects libstdc++'s exceptions to WebAssembly's.
//
// The engine unwinds the stack. At each handler, compiled code stores the handler's index and its function's table of
// types in `__wasm_lpad_context`, and calls `_Unwind_CallPersonality` to learn which `catch` matches. That table has the
// format that is used with setjmp, so libstdc++'s personality routine is compiled for that format.
#include <stdint.h>
#include <unwind.h>

#include <exception>

// The compiler defines this layout.
struct _Unwind_Context {
    uintptr_t handler_index;
    uintptr_t type_table;
    uintptr_t selector;
};

namespace {
// The index of the exception's tag, for the compiler's built-in function.
const int cpp_exception_tag = 0;
// The register in which a personality routine returns the matching `catch`.
const int selector_register = 1;
}

extern "C" {

thread_local _Unwind_Context __wasm_lpad_context;

_Unwind_Reason_Code __gxx_personality_sj0(int, _Unwind_Action, _Unwind_Exception_Class, _Unwind_Exception *, _Unwind_Context *);

_Unwind_Reason_Code _Unwind_CallPersonality(void *pointer) {
    auto exception = static_cast<_Unwind_Exception *>(pointer);
    auto context = &__wasm_lpad_context;
    context->selector = 0;

    auto found = __gxx_personality_sj0(1, _UA_SEARCH_PHASE, exception->exception_class, exception, context);
    if (found != _URC_HANDLER_FOUND) {
        return found;
    }
    auto actions = static_cast<_Unwind_Action>(_UA_CLEANUP_PHASE | _UA_HANDLER_FRAME);
    return __gxx_personality_sj0(1, actions, exception->exception_class, exception, context);
}

_Unwind_Reason_Code _Unwind_RaiseException(_Unwind_Exception *exception) {
    __builtin_wasm_throw(cpp_exception_tag, exception);
}

_Unwind_Reason_Code _Unwind_Resume_or_Rethrow(_Unwind_Exception *exception) {
    __builtin_wasm_throw(cpp_exception_tag, exception);
}

void _Unwind_DeleteException(_Unwind_Exception *exception) {
    if (exception->exception_cleanup) {
        exception->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, exception);
    }
}

// The routine subtracts one, as from a return address, and then counts the table's entries from one.
_Unwind_Word _Unwind_GetIP(_Unwind_Context *context) { return context->handler_index + 2; }

_Unwind_Word _Unwind_GetIPInfo(_Unwind_Context *context, int *is_before_instruction) {
    *is_before_instruction = 0;
    return _Unwind_GetIP(context);
}

void *_Unwind_GetLanguageSpecificData(_Unwind_Context *context) { return reinterpret_cast<void *>(context->type_table); }

void _Unwind_SetGR(_Unwind_Context *context, int index, _Unwind_Word value) {
    if (index == selector_register) {
        context->selector = value;
    }
}

// The handler is already running, and the table has no relative addresses.
void _Unwind_SetIP(_Unwind_Context *, _Unwind_Word) {}
_Unwind_Ptr _Unwind_GetRegionStart(_Unwind_Context *) { return 0; }
_Unwind_Ptr _Unwind_GetDataRelBase(_Unwind_Context *) { return 0; }
_Unwind_Ptr _Unwind_GetTextRelBase(_Unwind_Context *) { return 0; }

// Runs a thread's outermost function. An exception that leaves it is reported as it is natively.
void *__terminate_if_uncaught(void *(*function)(void *), void *argument) {
    try {
        return function(argument);
    } catch (...) {
        std::terminate();
    }
}
}
