#include "base/host.h"

#include <gtest/gtest.h>

#include <cstring>

#include "base/pages.h"
#include "support/files.h"

namespace quire {
namespace {

class Host : public ::testing::Test {
 protected:
  void SetUp() override { root_.write("proc/meminfo", "MemTotal: 8000000 kB\nMemAvailable: 4000000 kB\n"); }

  void use_v2() const {
    root_.write("proc/self/cgroup", "0::/pods/one\n");
    root_.write("proc/self/mountinfo",
                "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  }

  // As Docker does it: the container's own group is mounted in the place of the hierarchy's root.
  void use_v1() const {
    root_.write("proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/\n");
    root_.write("proc/self/mountinfo",
                "39 36 0:35 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                "40 36 0:36 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
                "41 36 0:37 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
  }

  void set(const std::string& file, std::string_view text) const { root_.write("sys/fs/cgroup/" + file, text); }
  std::optional<Bytes> available() const { return available_memory(root_.path()); }
  int processors() const { return usable_processors(root_.path()); }

  testing::TemporaryFolder root_;
};

TEST_F(Host, UnknownMemoryIsEmptyAndNotZero) {
  root_.write("proc/meminfo", "MemTotal: 8000000 kB\n");
  EXPECT_EQ(available(), std::nullopt);
}

TEST_F(Host, AnUnlimitedGroupLeavesTheHostsFigure) {
  use_v2();
  set("pods/one/memory.max", "max\n");
  EXPECT_EQ(available(), 4000000 * kKiB);
  use_v1();
  set("memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(available(), 4000000 * kKiB);
}

TEST_F(Host, PageCacheCountsAsFree) {
  use_v2();
  set("pods/one/memory.max", "1000000\n");
  set("pods/one/memory.current", "900000\n");
  set("pods/one/memory.stat", "anon 300000\nfile 600000\nshmem 100000\ninactive_file 350000\nactive_file 150000\n");
  EXPECT_EQ(available(), 600000);
}

TEST_F(Host, AParentWithLessLeftBinds) {
  use_v2();
  set("pods/one/memory.max", "1000000\n");
  set("pods/memory.max", "5000000\n");
  set("pods/memory.current", "4800000\n");
  EXPECT_EQ(available(), 200000);
  set("pods/memory.high", "4700000\n");
  EXPECT_EQ(available(), 0);
}

TEST_F(Host, ReadsVersionOneInsideAContainer) {
  use_v1();
  set("memory/memory.limit_in_bytes", "2000000\n");
  set("memory/memory.usage_in_bytes", "700000\n");
  set("memory/memory.stat", "inactive_file 1\nhierarchical_memory_limit 1000000\ntotal_inactive_file 200000\n");
  EXPECT_EQ(available(), 500000);
}

TEST_F(Host, AQuotaCapsTheProcessors) {
  const int affinity = processors();
  use_v2();
  set("pods/one/cpu.max", "max 100000\n");
  EXPECT_EQ(processors(), affinity);
  set("pods/cpu.max", "150000 100000\n");
  EXPECT_EQ(processors(), 1);
  use_v1();
  set("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  set("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(processors(), affinity);
  set("cpu,cpuacct/cpu.cfs_quota_us", "20000\n");
  EXPECT_EQ(processors(), 1);
}

TEST_F(Host, ResidentMemoryFollowsTouchedPages) {
  const Pages pages(32 * kMiB);
  const Bytes before = resident_memory().value_or(0);
  std::memset(pages.data(), 1, pages.bytes());
  EXPECT_GT(resident_memory().value_or(0), before + 24 * kMiB);
}

}  // namespace
}  // namespace quire
