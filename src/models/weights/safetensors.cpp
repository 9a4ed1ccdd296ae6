#include "models/weights/safetensors.h"

#include <algorithm>

#include "base/error.h"
#include "base/weight_files.h"
#include "execution/safetensors_header.h"

namespace quire::models {
namespace {

std::vector<std::string> weight_files(const std::filesystem::path& folder) {
  if (exists(folder / kWeightsFile)) return {kWeightsFile};
  if (!exists(folder / kIndexFile)) reject_without_weights(folder.native());
  return shards_named_in(read_file(folder / kIndexFile), folder / kIndexFile);
}

auto read_tensor_infos(const File& file) {
  const auto read = [&](Bytes offset, Bytes count) {
    std::string bytes(count, '\0');
    file.read_at(offset, bytes.data(), count);
    return bytes;
  };
  constexpr Bytes kPrefix = execution::kSafetensorsPrefixBytes;
  const Bytes header = execution::safetensors_header_bytes(read(0, std::min(kPrefix, file.size())), file.name());
  if (kPrefix + header > file.size()) reject("{} is cut short, inside its header", file.name());
  return execution::parse_safetensors_header(read(kPrefix, header), file.size(), file.name());
}

}  // namespace

StoredTensors read_safetensors(const std::filesystem::path& folder, const accel::VectorMath& math,
                               const std::string& name_prefix) {
  StoredTensors tensors;
  for (const std::string& file_name : weight_files(folder)) {
    const auto file = std::make_shared<const WeightFile>(folder / file_name);
    for (auto& [name, info] : read_tensor_infos(file->file())) {
      tensors.push_back(std::make_shared<StoredTensor>(file, name_prefix + name, std::move(info), math));
    }
  }
  return tensors;
}

}  // namespace quire::models
