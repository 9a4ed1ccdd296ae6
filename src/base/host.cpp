#include "base/host.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "base/pages.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

// cgroup v1 spells "no limit" as a number near 2^63.
constexpr Bytes kNoCgroupLimit = Bytes{1} << 62;

// The file's word number `index`, unless it is "max", negative or missing.
std::optional<std::uint64_t> number_in(const fs::path& file, int index = 0) {
  std::ifstream stream(file);
  std::int64_t value = -1;
  for (int word = 0; word <= index; ++word) stream >> value;
  return stream && value >= 0 ? std::optional<std::uint64_t>(value) : std::nullopt;
}

// From a file of "name value" lines.
std::optional<std::uint64_t> named_number_in(const fs::path& file, std::string_view name) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    std::istringstream words(line);
    std::string word;
    std::uint64_t value = 0;
    if (words >> word >> value && word == name) return value;
  }
  return std::nullopt;
}

void lower_to(std::optional<std::uint64_t>& least, std::optional<std::uint64_t> value) {
  if (value && (!least || *value < *least)) least = value;
}

bool lists_controller(const std::string& list, const std::string& controller) {
  return ("," + list + ",").find("," + controller + ",") != std::string::npos;
}

// This process's group in a v1 controller's hierarchy, or in the v2 hierarchy when `controller` is empty.
std::optional<fs::path> own_cgroup(const fs::path& root, const std::string& controller) {
  std::ifstream stream(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(stream, id, ':') && std::getline(stream, controllers, ':') && std::getline(stream, group);) {
    if (lists_controller(controllers, controller)) return group;
  }
  return std::nullopt;
}

// The folders of that group and of each visible ancestor, since a limit on any of them binds.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  const auto group = own_cgroup(root, controller);
  if (!group) return {};
  std::ifstream stream(root / "proc/self/mountinfo");
  for (std::string line; std::getline(stream, line);) {
    // id parent device root mount-point options [tags] - type source super-options
    std::istringstream words(line);
    std::string skipped, mounted_group, mount_point, type, options;
    words >> skipped >> skipped >> skipped >> mounted_group >> mount_point;
    while (words >> skipped && skipped != "-") continue;
    words >> type >> skipped >> options;
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !lists_controller(options, controller)) continue;

    // A container without a cgroup namespace mounts only its own part of the hierarchy.
    std::vector<fs::path> folders{root / fs::path(mount_point).relative_path()};
    for (const fs::path& part : group->lexically_relative(mounted_group)) {
      if (part == "." || part == "..") break;
      folders.push_back(folders.back() / part);
    }
    return folders;
  }
  return {};
}

std::optional<std::uint64_t> processors_in_quota(std::optional<std::uint64_t> quota,
                                                 std::optional<std::uint64_t> period) {
  if (!quota || !period || *period == 0) return std::nullopt;
  // Rounded down: a thread more than the quota pays for gets the whole pool throttled at its barriers.
  return *quota / *period;
}

std::optional<Bytes> left_under(std::optional<Bytes> limit, const fs::path& usage_file,
                                std::initializer_list<std::string_view> reclaimable) {
  if (!limit || *limit >= kNoCgroupLimit) return std::nullopt;
  Bytes used = number_in(usage_file).value_or(0);
  for (const std::string_view name : reclaimable) {
    used -= std::min(used, named_number_in(usage_file.parent_path() / "memory.stat", name).value_or(0));
  }
  return *limit - std::min(*limit, used);
}

}  // namespace

int usable_processors(const fs::path& root) {
  std::optional<std::uint64_t> count;
  std::vector<cpu_set_t> mask(8);  // 8192 processors, the kernel's own limit
  const std::size_t mask_bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, mask_bytes, mask.data()) == 0) count = CPU_COUNT_S(mask_bytes, mask.data());
  for (const fs::path& folder : cgroup_folders(root, "")) {
    lower_to(count, processors_in_quota(number_in(folder / "cpu.max"), number_in(folder / "cpu.max", 1)));
  }
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    lower_to(count,
             processors_in_quota(number_in(folder / "cpu.cfs_quota_us"), number_in(folder / "cpu.cfs_period_us")));
  }
  return std::max(1, static_cast<int>(count.value_or(1)));
}

std::optional<Bytes> available_memory(const fs::path& root) {
  std::optional<Bytes> least;
  if (const auto kib = named_number_in(root / "proc/meminfo", "MemAvailable:")) least = *kib * kKiB;
  for (const fs::path& folder : cgroup_folders(root, "")) {
    std::optional<Bytes> limit = number_in(folder / "memory.max");
    lower_to(limit, number_in(folder / "memory.high"));
    lower_to(least, left_under(limit, folder / "memory.current", {"active_file", "inactive_file", "slab_reclaimable"}));
  }
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    std::optional<Bytes> limit = number_in(folder / "memory.limit_in_bytes");
    // This one also covers ancestors that the mount hides.
    lower_to(limit, named_number_in(folder / "memory.stat", "hierarchical_memory_limit"));
    lower_to(least, left_under(limit, folder / "memory.usage_in_bytes", {"total_active_file", "total_inactive_file"}));
  }
  return least;
}

std::optional<Bytes> resident_memory() {
  const auto pages = number_in("/proc/self/statm", 1);
  return pages ? std::optional(*pages * page_bytes()) : std::nullopt;
}

std::string program_identity() {
  std::error_code unreadable;
  const std::filesystem::path program = "/proc/self/exe";
  return fmt::format("{}:{}", file_size(program, unreadable),
                     last_write_time(program, unreadable).time_since_epoch().count());
}

}  // namespace quire
