#include "base/weight_files.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/json_file.h"
#include "base/plain_path.h"

namespace quire {

std::vector<std::string> shards_named_in(std::string_view index_text, const std::string& origin) {
  const nlohmann::json index = parse_json_object(index_text, origin);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty()) reject("{} has no weight_map", origin);
  std::set<std::string> shards;
  for (const nlohmann::json& shard : *map) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    if (!is_plain_name(name)) {
      reject("{} names the shard {}, which is not a plain file name", origin, shard.dump());
    }
    shards.insert(name);
  }
  return {shards.begin(), shards.end()};
}

void reject_without_weights(std::string_view model) {
  reject(
      "{} has no {}, nor a {}: quire reads safetensors and no .bin files, and a GGUF model is given as FILE.gguf or "
      "OWNER/NAME:TAG",
      model, kWeightsFile, kIndexFile);
}

}  // namespace quire
