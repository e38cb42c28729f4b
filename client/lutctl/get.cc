// lutctl get, which writes a table's parts in the forms that put reads.
#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/formats/file_io.h"
#include "client/formats/print_rows.h"
#include "client/lutctl/commands.h"
#include "client/lutctl/dequantize.h"
#include "client/lutctl/inputs.h"
#include "client/lutctl/reports.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/numbers.h"

namespace lutd::lutctl {
namespace {

// With no path, a tensor is printed.
using Path = std::optional<std::string>;

bool IsTextOrPrinted(const Path& path) { return !path || formats::IsText(*path); }

// As text it takes `lines` lines, each of which starts with its key if there are `keys`.
absl::Status WritePart(const Path& path, const std::string& name, const Tensor& tensor,
                       uint64_t lines, const Grid& grid = {}, const Tensor* keys = nullptr) {
  TensorView view = tensor.view();
  if (!path) {
    formats::PrintRows(view, lines, std::cout, keys);
    return absl::OkStatus();
  }
  if (!formats::IsText(*path)) return WriteTensor(*path, name, view, grid);
  if (lines > 0) view.spec.shape = {lines, tensor.spec.elements() / lines};
  return formats::AboutFile(*path, formats::WriteCsv(*path, view, keys));
}

std::string ShellWord(const std::string& word) {
  const bool is_plain = word.find_first_of(" \t\n!\"#$&'()*;<>?[\\]`{|}~") == std::string::npos;
  return is_plain ? word : "'" + absl::StrReplaceAll(word, {{"'", R"('\'')"}}) + "'";
}

// Writes the parts of one table, and notes what each file lacks and how a put would read it.
class TableWriter {
 public:
  TableWriter(const Arguments& arguments, StoredTable& table)
      : arguments_(arguments), table_(table), schema_(table.info.schema) {}

  absl::Status Write() {
    if (arguments_.keys_output && !table_.keys) return Invalid("--keys: the table has no keys");
    if (arguments_.default_output && !table_.default_row) {
      return Invalid("--default: the table has no default row");
    }
    const bool is_keys_alone = IsKeysAlone(table_.info.spec, schema_);
    if (!is_keys_alone) LUTD_RETURN_IF_ERROR(WriteRows());
    if (table_.keys) LUTD_RETURN_IF_ERROR(WriteKeys(*table_.keys, is_keys_alone));
    if (table_.default_row) LUTD_RETURN_IF_ERROR(WriteDefault(*table_.default_row));
    Report();
    return absl::OkStatus();
  }

 private:
  std::string ForTable(const std::string& path) const {
    return ShellWord(arguments_.table + "=" + path);
  }

  bool HasKeyColumn() const {
    return table_.keys && !arguments_.keys_output && IsTextOrPrinted(arguments_.output);
  }

  absl::Status WriteRows() {
    const Path& path = arguments_.output;
    Tensor& rows = table_.tensor;
    const bool is_text = IsTextOrPrinted(path);
    if (is_text) LUTD_RETURN_IF_ERROR(Dequantize(rows, schema_.quantization));
    const Tensor* const keys = table_.keys && HasKeyColumn() ? &*table_.keys : nullptr;
    LUTD_RETURN_IF_ERROR(
        WritePart(path, arguments_.table, rows, rows.spec.shape.at(0), table_.grid, keys));
    if (!path) return absl::OkStatus();

    put_.push_back(ForTable(*path));
    if (is_text && rows.bytes.empty()) is_complete_ = false;  // It shows no width.
    lost_ = formats::PartsLost(*path, rows.spec, table_.grid);
    if (!table_.info.hot.empty()) lost_.emplace_back("its hot rows");
    const std::string quantization(NameOf(schema_.quantization));
    if (schema_.quantization != Quantization::kNone) {
      put_.push_back((is_text ? "--quantize " : "--packed ") + quantization);
      if (is_text) lost_.push_back("its packing in " + quantization);
    } else if (is_text || IsNarrowFloat(rows.spec.dtype)) {
      put_.push_back("--dtype " + std::string(NameOf(rows.spec.dtype)));
    }
    return absl::OkStatus();
  }

  absl::Status WriteKeys(const Tensor& keys, bool is_keys_alone) {
    const Path& path = arguments_.keys_output ? arguments_.keys_output : arguments_.output;
    if (is_keys_alone || arguments_.keys_output) {
      LUTD_RETURN_IF_ERROR(WritePart(path, arguments_.table, keys, keys.spec.shape[0]));
      if (path) put_.push_back("--keys " + ForTable(*path));
      if (is_keys_alone && arguments_.keys_output && arguments_.output) {
        LUTD_RETURN_IF_ERROR(
            WritePart(arguments_.output, arguments_.table, keys, keys.spec.shape[0]));
      }
    } else if (HasKeyColumn()) {
      put_.emplace_back("--key-column 1");
    } else {
      lost_.emplace_back("its keys (--keys FILE writes them)");
      is_complete_ = false;
    }
    if (path && formats::IsText(*path) && keys.spec.dtype != DType::kInt64) {
      lost_.push_back("its keys' dtype (" + std::string(NameOf(keys.spec.dtype)) + ")");
    }
    return absl::OkStatus();
  }

  absl::Status WriteDefault(Tensor& row) {
    const Path& path = arguments_.default_output;
    if (!path) {
      lost_.emplace_back("its default row (--default FILE writes it)");
      is_complete_ = false;
      return absl::OkStatus();
    }
    if (formats::IsText(*path)) LUTD_RETURN_IF_ERROR(Dequantize(row, schema_.quantization));
    put_.push_back("--default " + ForTable(*path));
    return WritePart(path, arguments_.table, row, 1);
  }

  void Report() {
    const Path& path = arguments_.output;
    if (path) {
      TableSummary summary{arguments_.table, table_.info.spec, table_.grid, table_.info.hot};
      summary.schema = schema_;
      std::cout << ToText(summary);
      if (formats::IsText(*path)) put_.emplace_back("--header no");
      if (schema_ != Schema{} && is_complete_) {
        std::cout << "to put it again: lutctl put " << absl::StrJoin(put_, " ") << '\n';
      } else if (schema_.quantization != Quantization::kNone && !formats::IsText(*path)) {
        lost_.push_back("that they are packed (--packed " +
                        std::string(NameOf(schema_.quantization)) + ")");
      }
    }
    if (lost_.empty()) return;
    Warn((path ? Quote(*path) : "the output") + " holds the table's values, but not " +
         absl::StrJoin(lost_, " or ") + "; `lutctl export` keeps everything");
  }

  const Arguments& arguments_;
  StoredTable& table_;
  const Schema schema_;
  std::vector<std::string> put_;   // The words of a put that reads the files.
  std::vector<std::string> lost_;  // Such as "its grid".
  bool is_complete_ = true;        // Whether a put of the files would make the table.
};

}  // namespace

absl::Status GetCommand(const Client& client, const Arguments& arguments) {
  LUTD_ASSIGN_OR_RETURN(StoredTable table, client.Get(arguments.table));
  return TableWriter(arguments, table).Write();
}

}  // namespace lutd::lutctl
