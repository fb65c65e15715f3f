// What the module asks of NCCL. Each is as its entry in module_table.h, on the current device.
#pragma once
#include <span>
#include <string>

#include "runtime/module_table.h"

struct CUstream_st;

namespace impel::cuda {

[[nodiscard]] std::string new_link_id();
[[nodiscard]] void* open_link(runtime::Bytes id, int rank, int size);
[[nodiscard]] bool is_link_ready(void* link);
void queue_collective(void* link, runtime::Collective kind, std::span<const runtime::Part> parts,
                      CUstream_st* stream);
void flush_link(void* link);
void release_link(void* link, bool abort);

}  // namespace impel::cuda
