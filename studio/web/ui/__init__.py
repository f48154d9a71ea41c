"""The toolkit that tabs are drawn with. It shows users' text as text, never as markup."""
