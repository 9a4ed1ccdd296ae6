#pragma once

// Every header in this folder is included once by each instruction set's source, inside its anonymous namespace.
// They call no inline library function, whose one linked copy might come from a set that the processor lacks.

using Floats [[gnu::vector_size(4 * kLanes)]] = float;
using Ints [[gnu::vector_size(4 * kLanes)]] = std::int32_t;
using Unsigneds [[gnu::vector_size(4 * kLanes)]] = std::uint32_t;

template <typename Value>
Value load(const void* from) {
  Value value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <typename Value>
void store(void* to, Value value) {
  __builtin_memcpy(to, &value, sizeof value);
}
