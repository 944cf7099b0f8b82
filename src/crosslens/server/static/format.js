// Numbers, dates and fields as people read them.

const ISO_DATE = /^\d{4}(-\d\d(-\d\d(T\d\d:\d\d(:\d\d)?)?)?)?$/i;
const RANGE = /^(-?\d[\d.:T-]*?)\.\.(-?\d[\d.:T-]*)$/;
const SPOKEN_OPERATORS = {
  "=": ": ",
  "!=": " is not ",
  "<": " under ",
  "<=": " up to ",
  ">": " over ",
  ">=": " from ",
};
const SPOKEN_FOR_DATES = { ...SPOKEN_OPERATORS, "<": " before ", "<=": " until ", ">": " after ", ">=": " since " };

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;

export const capitalised = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** Spells out a year, a month, a day or a time of day, with no shift between time zones. */
export function date(text) {
  if (!ISO_DATE.test(text) || text.length === 4) return text;
  const options = { timeZone: "UTC", year: "numeric", month: "long" };
  if (text.length > 7) options.day = "numeric";
  if (text.length > 10) Object.assign(options, { hour: "numeric", minute: "2-digit" });
  const moment = new Date(text.length > 10 ? `${text.toUpperCase()}Z` : text);
  return Number.isNaN(moment.getTime()) ? text : moment.toLocaleString(undefined, options);
}

/** Spells out an instant that names its zone, in the reader's own. */
export const instant = (text) => new Date(text).toLocaleString(undefined, { dateStyle: "long", timeStyle: "short" });

export function clock(seconds) {
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const padded = (part) => String(part).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(whole % 60)}`;
}

/** A bare price of 29.5 reads 29.50. Any other spelling is the shop's own. */
const price = (text) => (/^\d+\.\d$/.test(text) ? `${text}0` : text);

export function fieldValue(name, value) {
  const text = String(value);
  const ends = text.match(RANGE)?.slice(1);
  if (ends) return [...new Set(ends)].map((end) => fieldValue(name, end)).join(" – ");
  if (name.includes("price")) return price(text);
  if (name === "duration" && Number.isFinite(Number(text))) return clock(Number(text));
  if (name === "availability") return text.replaceAll("_", " ");
  return name === "date" || text.length >= 10 ? date(text) : text;
}

/** Turns `price<50` into `Price under 50`. */
export function filter(condition) {
  const [, name, operator, value] = condition.match(/^([^<>!=]+)(<=|>=|!=|=|<|>)(.+)$/s) ?? [];
  if (!name) return capitalised(condition);
  const spoken = (name === "date" ? SPOKEN_FOR_DATES : SPOKEN_OPERATORS)[operator];
  const values = value.split("|").map((one) => fieldValue(name, one));
  return capitalised(name) + spoken + values.join(" or ");
}
