// Calls the function of a parallel region, which has one parameter for each variable that the region uses.
// It replaces libomp's portable version, which stops at 15 variables.
#include <stdio.h>
#include <stdlib.h>

#include <utility>

namespace {

constexpr size_t variables_max = 128;

using Region = void (*)(int *, int *, ...);
using Invoker = void (*)(Region, int *, int *, void **);

template <size_t> using Variable = void *;

template <size_t... index>
void invoke_with(Region region, int *global_id, int *id, void **variables, std::index_sequence<index...>) {
    auto function = reinterpret_cast<void (*)(int *, int *, Variable<index>...)>(region);
    function(global_id, id, variables[index]...);
}

template <size_t count> void invoke(Region region, int *global_id, int *id, void **variables) {
    invoke_with(region, global_id, id, variables, std::make_index_sequence<count>());
}

template <size_t... count> Invoker invoker_for(size_t variables, std::index_sequence<count...>) {
    static const Invoker invokers[] = {invoke<count>...};
    return invokers[variables];
}

}

extern "C" int __kmp_invoke_microtask(Region region, int global_id, int id, int count, void **variables) {
    if (static_cast<size_t>(count) > variables_max) {
        fprintf(stderr, "a parallel region uses %d outer variables, and a guest's can use %zu; put some in a struct\n",
                count, variables_max);
        abort();
    }
    invoker_for(count, std::make_index_sequence<variables_max + 1>())(region, &global_id, &id, variables);
    return 1;
}
