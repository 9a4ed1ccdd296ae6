#include <cstdint>
#include <filesystem>
#include <fstream>

#include "fuzz/target.h"

// The last argument is the folder of inputs, unless it is a single input to replay.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : quire::fuzz::seeds()) {
    std::ofstream(corpus / fmt::format("seed-{}", ++number), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    quire::fuzz::run({reinterpret_cast<const char*>(data), size});
  } catch (const quire::Error& error) {
    if (error.fault() == quire::Fault::internal) throw;
  }
  return 0;
}
