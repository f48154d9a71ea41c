// What was typed into a view's forms and not yet submitted. It comes back whenever its form is drawn again.

const UNKEPT = ["password", "hidden", "file", "submit"];

const keyOf = (form) => `${form.dataset.action} ${form.dataset.with}`;

export const readField = (field) => (field.type === "checkbox" ? (field.checked ? "on" : "") : field.value);

export function writeField(field, value) {
  if (field.type === "checkbox") field.checked = Boolean(value);
  else if (field.type === "radio") field.checked = field.value === value;
  else if (field.value !== value) field.value = value;
}

/** The values that submitting the form with this button sends. */
export function readForm(form, submitter) {
  const isSent = (field) =>
    field.name && (field.type !== "radio" || field.checked) && (field.type !== "submit" || field === submitter);
  return Object.fromEntries([...form.elements].filter(isSent).map((field) => [field.name, readField(field)]));
}

export class UnsavedForms {
  /** `drafts` has, for each form, its changed `fields`, and the `basis` that it was drawn with at the first change. */
  constructor(drafts = {}) {
    this.drafts = drafts;
  }

  /** The parameters that tell the server what the drafts were made from. */
  get bases() {
    return Object.assign({}, ...Object.values(this.drafts).map((draft) => draft.basis));
  }

  keep(field) {
    if (UNKEPT.includes(field.type)) return;
    const { form } = field;
    this.drafts[keyOf(form)] ??= { fields: {}, basis: JSON.parse(form.dataset.basis ?? "{}") };
    this.drafts[keyOf(form)].fields[field.name] = readField(field);
    form.toggleAttribute("data-unsaved", true);
  }

  forget(form) {
    delete this.drafts[keyOf(form)];
    form.toggleAttribute("data-unsaved", false);
  }

  restore(root) {
    for (const form of root.querySelectorAll("form[data-action]")) {
      const fields = this.drafts[keyOf(form)]?.fields;
      form.toggleAttribute("data-unsaved", Boolean(fields));
      for (const field of fields ? form.elements : []) {
        if (Object.hasOwn(fields, field.name)) writeField(field, fields[field.name]);
      }
    }
  }
}
