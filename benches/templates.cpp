// One cell of a C++ notebook: a few lines, and the templates that they instantiate. replbench.c renames the function.
#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

extern "C" int f_00000000(int count) {
  std::vector<int> numbers;
  for (int i = count; i > 0; i--) numbers.push_back(i);
  std::sort(numbers.begin(), numbers.end());
  std::map<std::string, int> by_name;
  std::unordered_map<int, std::shared_ptr<int>> by_number;
  for (int number : numbers) by_name[std::to_string(number)] = *(by_number[number] = std::make_shared<int>(number));
  int sum = by_number.size();
  for (auto &[name, number] : by_name) sum += number;
  return sum;
}
