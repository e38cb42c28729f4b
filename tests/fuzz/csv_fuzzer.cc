#include <array>
#include <sstream>
#include <utility>

#include "client/formats/formats.h"
#include "client/formats/lines.h"
#include "tests/fuzz/invariants.h"

namespace {

// The options come from a hash of the bytes, so that seeds stay plain text.
lutd::ReadOptions OptionsFor(std::string_view text) {
  size_t bits = std::hash<std::string_view>()(text);
  const auto pick = [&](size_t choices) { return std::exchange(bits, bits / choices) % choices; };
  if (pick(3) == 0) return {};
  lutd::ReadOptions options{.axes = static_cast<uint32_t>(pick(4))};
  if (pick(2) == 0) options.dtype = static_cast<lutd::DType>(1 + pick(15));
  if (pick(2) == 0) options.text.header = pick(4);
  if (pick(3) == 0) options.text.delimiter = ",;\t |:"[pick(6)];
  if (pick(3) == 0) options.text.decimal = ".,"[pick(2)];
  constexpr std::array kColumns = {"1", "2", "3", "1-", "2-", "2-3", "x", "y"};
  while (pick(3) == 1) options.text.columns.emplace_back(kColumns[pick(kColumns.size())]);
  return options;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::istringstream file({data, size});
  const absl::StatusOr<std::string> text = lutd::formats::ReadText(file, size);
  if (!text.ok()) {
    lutd::test::CheckResult(text.status());
    return 0;
  }
  lutd::test::CheckResult(lutd::formats::ParseCsv(*text, OptionsFor(*text)));
  return 0;
}
